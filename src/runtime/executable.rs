use super::{
    Buffer, Client, Device, MemoryUse, Result, compile_options,
    ffi::{self, Handle},
    layouts,
};
use crate::{Array, Error};
use std::ptr::null_mut;

/// A compiled module. It runs on any one device of its client.
#[derive(Debug)]
pub struct Executable {
    client: Client,
    loaded: Handle,
    /// The same program as PJRT's other kind of object, which answers questions about it.
    description: Handle,
    result_count: usize,
}

// SAFETY: a PJRT executable never changes, and may run on several threads at once.
unsafe impl Send for Executable {}
// SAFETY: as for `Send`.
unsafe impl Sync for Executable {}

/// A buffer passed to [`Executable::execute`].
#[derive(Debug)]
pub enum Argument<'a> {
    /// It stays as it is. If a result aliases it, the run works on a copy.
    Borrowed(&'a Buffer),
    /// It is given up. If a result aliases it, the run updates it in place.
    Donated(Buffer),
}

impl<'a> From<&'a Buffer> for Argument<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        Self::Borrowed(buffer)
    }
}

impl From<Buffer> for Argument<'_> {
    fn from(buffer: Buffer) -> Self {
        Self::Donated(buffer)
    }
}

impl Argument<'_> {
    fn buffer(&self) -> &Buffer {
        match self {
            Self::Borrowed(buffer) => buffer,
            Self::Donated(buffer) => buffer,
        }
    }
}

impl Client {
    /// Compiles a StableHLO module, given as text or as bytecode. Arguments and results have the
    /// device's default layout, whatever `mhlo.layout_mode` asks for.
    pub fn compile(&self, module: impl AsRef<[u8]>) -> Result<Executable> {
        let (api, code, format) = (self.0.api, module.as_ref(), "mlir");
        // MLIR's lexer stops at a NUL and not at the size, so XLA would read past the end.
        let mut terminated = [code, b"\0"].concat();
        layouts::ignore_requests(&mut terminated);
        let program = args!(Program {
            code: terminated.as_ptr(),
            code_size: code.len(),
            format: format.as_ptr(),
            format_size: format.len()
        });
        let options = compile_options::encoded(self.target(), code);
        let compile = args!(Compile {
            client: self.0.handle,
            program: &program,
            compile_options: options.as_ptr(),
            compile_options_size: options.len()
        });
        // SAFETY: the program and the options outlive the call. Both handles that come back are ours,
        // and are stored for `drop` before anything else can fail.
        unsafe {
            let loaded = api.call(compile)?.executable;
            let (client, description) = (self.clone(), null_mut());
            let mut compiled = Executable { client, loaded, description, result_count: 0 };
            let executable =
                api.call(args!(GetExecutable { loaded_executable: loaded }))?.executable;
            compiled.description = executable;
            compiled.result_count = api.call(args!(NumOutputs { executable }))?.num_outputs;
            Ok(compiled)
        }
    }
}

impl Executable {
    /// Copies `arguments` to the default device, runs there, and copies the results back.
    pub fn run(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        let device = self.client.default_device();
        let buffers: Vec<_> =
            arguments.iter().map(|array| device.upload(array)).collect::<Result<_>>()?;
        self.execute(&device, buffers)?.iter().map(Buffer::download).collect()
    }

    /// Runs on `device`, which must hold the arguments, and waits for the results. Pass a `&Buffer`
    /// to keep it, or a `Buffer` to donate it.
    pub fn execute<'a>(
        &self,
        device: &Device,
        arguments: impl IntoIterator<Item = impl Into<Argument<'a>>>,
    ) -> Result<Vec<Buffer>> {
        let arguments: Vec<Argument> = arguments.into_iter().map(Into::into).collect();
        if *device.client() != self.client {
            let message = "the device belongs to another client than the executable";
            return Err(Error::input(message).into());
        }
        if let Some(stray) = arguments.iter().position(|it| it.buffer().device() != device) {
            let message = format!("argument {stray} is not on device {}", device.index());
            return Err(Error::input(message).into());
        }
        let inputs: Vec<_> = arguments.iter().map(|argument| argument.buffer().handle).collect();
        let is_borrowed = |&index: &i64| matches!(arguments[index as usize], Argument::Borrowed(_));
        let borrowed: Vec<_> = (0..arguments.len() as i64).filter(is_borrowed).collect();
        let options = args!(ExecuteOptions {
            non_donatable_input_indices: borrowed.as_ptr(),
            num_non_donatable_input_indices: borrowed.len()
        });
        let (mut outputs, mut done) = (vec![null_mut(); self.result_count], null_mut());
        let (input_list, output_list) = (inputs.as_ptr(), outputs.as_mut_ptr());
        let execute = args!(Execute {
            executable: self.loaded,
            options: &options,
            argument_lists: &input_list,
            num_devices: 1,
            num_args: inputs.len(),
            output_lists: &output_list,
            device_complete_events: &mut done,
            execute_device: device.handle()
        });
        // SAFETY: every list outlives the call, and `outputs` has a slot for each result. The buffers
        // and the event that come back are ours.
        unsafe {
            device.api().call(execute)?;
            let results = outputs.into_iter().map(|handle| Buffer::adopt(handle, device)).collect();
            device.api().wait(done)?;
            Ok(results)
        }
    }

    /// The device memory that a run takes. It is an error if the plugin does not say.
    pub fn memory_use(&self) -> Result<MemoryUse> {
        // SAFETY: the executable is live.
        let stats =
            unsafe { self.client.0.api.call(args!(MemoryStats { executable: self.description })) }?;
        Ok(MemoryUse {
            arguments: stats.argument_size_in_bytes as u64,
            results: stats.output_size_in_bytes as u64,
            aliased: stats.alias_size_in_bytes as u64,
            scratch: stats.temp_size_in_bytes as u64,
        })
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let api = self.client.0.api;
        // SAFETY: both handles are ours; the header allows a null one.
        unsafe {
            let _ = api.call(args!(ExecutableDestroy { executable: self.description }));
            let _ = api.call(args!(LoadedExecutableDestroy { executable: self.loaded }));
        }
    }
}
