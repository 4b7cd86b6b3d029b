use super::{
    Device, Result, api, check_memory,
    ffi::{self, Handle},
};
use crate::{Array, Error, TensorType};
use std::sync::atomic::Ordering;

/// A tensor on a device. Dropping it frees the memory.
#[derive(Debug)]
pub struct Buffer {
    pub(super) handle: Handle,
    device: Device,
}

// SAFETY: a PJRT buffer may be used from any thread. Only donation changes one, and takes it by value.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Device {
    /// Copies `array` to this device.
    pub fn upload(&self, array: &Array) -> Result<Buffer> {
        let dims: Vec<_> = array.shape().iter().map(|&size| size as i64).collect();
        let known = ffi::BUFFER_TYPES.iter().find(|(_, dtype)| *dtype == array.ty().dtype());
        let &(code, _) = known.ok_or_else(|| {
            Error::unsupported(format!("uploading {} is not supported", array.ty()))
        })?;
        let upload = args!(BufferFromHost {
            client: self.client().0.handle,
            data: array.bytes().as_ptr(),
            r#type: code,
            dims: dims.as_ptr(),
            num_dims: dims.len(),
            host_buffer_semantics: ffi::HOST_BUFFER_READ_ONLY_DURING_CALL,
            device: self.handle()
        });
        // SAFETY: an array has exactly the bytes of its type, and they are read only during the call.
        // The buffer and the event that come back are ours.
        unsafe {
            let uploaded = self.api().call(upload)?;
            let buffer = Buffer::adopt(uploaded.buffer, self);
            self.api().wait(uploaded.done_with_host_buffer)?;
            Ok(buffer)
        }
    }
}

impl Buffer {
    /// # Safety
    /// `handle` must be a buffer on `device` that nothing else destroys.
    pub(super) unsafe fn adopt(handle: Handle, device: &Device) -> Self {
        device.client().0.live_buffers.fetch_add(1, Ordering::Relaxed);
        Self { handle, device: device.clone() }
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The shape and the element type.
    pub fn ty(&self) -> Result<TensorType> {
        let (api, buffer) = (self.device.api(), self.handle);
        // SAFETY: the buffer is live, and owns the sizes that it returns.
        let (code, dims) = unsafe {
            let code = api.call(args!(BufferElementType { buffer }))?.r#type;
            let sizes = api.call(args!(BufferDimensions { buffer }))?;
            (code, api::slice(sizes.dims, sizes.num_dims))
        };
        let unsupported =
            || Error::unsupported(format!("PJRT's element type {code} is not supported"));
        let (_, dtype) =
            ffi::BUFFER_TYPES.iter().find(|(known, _)| *known == code).ok_or_else(unsupported)?;
        Ok(TensorType::new(&dims.iter().map(|&size| size as usize).collect::<Vec<_>>(), *dtype))
    }

    /// Copies the tensor to the host.
    pub fn download(&self) -> Result<Array> {
        let ty = self.ty()?;
        check_memory(&format!("copying {ty} to the host"), ty.bytes() as u64)?;
        let mut bytes = vec![0; ty.bytes()];
        if !bytes.is_empty() {
            let row_major: Vec<_> = (0..ty.rank() as i64).rev().collect();
            let tiled = args!(TiledLayout {
                minor_to_major: row_major.as_ptr(),
                minor_to_major_size: ty.rank()
            });
            let layout = args!(Layout { tiled });
            let download = args!(BufferToHost {
                src: self.handle,
                host_layout: &layout,
                dst: bytes.as_mut_ptr(),
                dst_size: bytes.len()
            });
            let api = self.device.api();
            // SAFETY: `bytes` has room for the tensor, and is not touched until the copy is done.
            unsafe { api.wait(api.call(download)?.event) }?;
        }
        Ok(Array::from_bytes(ty, bytes)?)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.device.client().0.live_buffers.fetch_sub(1, Ordering::Relaxed);
        // SAFETY: the handle is ours. It needs destroying even if its memory was donated.
        let _ = unsafe { self.device.api().call(args!(BufferDestroy { buffer: self.handle })) };
    }
}
