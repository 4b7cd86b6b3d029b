use super::{
    Result,
    api::{self, Api},
    ffi::{self, Handle},
    find_plugin,
    options::ClientOption,
};
use crate::{Target, Value};
use std::{
    fmt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

/// A connection to a plugin's devices. A clone is the same client; buffers and executables keep it
/// alive.
#[derive(Clone)]
pub struct Client(pub(super) Arc<Connection>);

pub(super) struct Connection {
    pub api: Api,
    pub handle: Handle,
    pub devices: Vec<Handle>,
    pub platform: String,
    pub live_buffers: AtomicUsize,
}

// SAFETY: a PJRT client may be used from any thread, and the table of functions never changes.
unsafe impl Send for Connection {}
// SAFETY: as for `Send`.
unsafe impl Sync for Connection {}

impl Client {
    /// A client of the plugin that [`find_plugin`] finds.
    pub fn new() -> Result<Self> {
        Self::with_options(&find_plugin(None)?, &[])
    }

    /// A client of the plugin at `path`. In an option, a word is a string, a float is an
    /// `f32`, and a list holds integers. Each must have the type that the plugin expects: XLA's
    /// CPU plugin answers another with a C++ exception, which aborts the process.
    pub fn with_options(path: &Path, options: &[(&str, Value)]) -> Result<Self> {
        let typed = options.iter().map(|(name, value)| ClientOption::new(name, value));
        let typed: Vec<_> = typed.collect::<Result<_, _>>()?;
        let options: Vec<_> = typed.iter().map(ClientOption::as_ffi).collect();
        let api = Api::load(&find_plugin(Some(path))?)?;
        let create =
            args!(ClientCreate { create_options: options.as_ptr(), num_options: options.len() });
        // SAFETY: the options and what they point to outlive the call.
        let handle = unsafe { api.call(create) }?.client;
        let (devices, platform, live_buffers) = Default::default();
        let mut connection = Connection { api, handle, devices, platform, live_buffers };
        // SAFETY: the client is live, and owns the list that it returns.
        connection.devices = unsafe {
            let listed = api.call(args!(ClientDevices { client: handle }))?;
            api::slice(listed.addressable_devices, listed.num_addressable_devices).to_vec()
        };
        // SAFETY: the client is live, and owns the name. A plugin need not give one.
        unsafe {
            if let Ok(named) = api.call(args!(PlatformName { client: handle })) {
                let name = api::slice(named.platform_name, named.platform_name_size);
                connection.platform = String::from_utf8_lossy(name).into_owned();
            }
        }
        if connection.devices.is_empty() {
            let reason = "it has no device".into();
            return Err(super::Error::PluginUnusable { path: path.to_owned(), reason });
        }
        Ok(Self(Arc::new(connection)))
    }

    /// The target to lower for, by the name that the plugin gives its platform.
    pub fn target(&self) -> Target {
        Target::for_platform(&self.0.platform)
    }

    /// The devices. There is at least one.
    pub fn devices(&self) -> Vec<Device> {
        (0..self.0.devices.len()).map(|index| Device { client: self.clone(), index }).collect()
    }

    /// The first device.
    pub fn default_device(&self) -> Device {
        Device { client: self.clone(), index: 0 }
    }

    /// How many of this client's buffers have not been dropped or donated.
    pub fn live_buffers(&self) -> usize {
        self.0.live_buffers.load(Ordering::Relaxed)
    }
}

impl PartialEq for Client {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Client").field("devices", &self.0.devices.len()).finish()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: everything made from the client holds it, so none of that is left.
        let _ = unsafe { self.api.call(args!(ClientDestroy { client: self.handle })) };
    }
}

/// One device of a [`Client`].
#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    client: Client,
    index: usize,
}

impl Device {
    /// The client that it belongs to.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Its place in [`Client::devices`].
    pub fn index(&self) -> usize {
        self.index
    }

    pub(super) fn api(&self) -> Api {
        self.client.0.api
    }

    pub(super) fn handle(&self) -> Handle {
        self.client.0.devices[self.index]
    }
}
