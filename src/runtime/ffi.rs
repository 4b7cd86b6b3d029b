//! The part of `pjrt_c_api.h` that we call. A test holds every layout here to that header.

use crate::DType;
use std::ffi::{c_char, c_int, c_void};

/// A pointer to an object that the plugin owns.
pub type Handle = *mut c_void;

pub const MAJOR_VERSION: c_int = 0;
pub const HOST_BUFFER_READ_ONLY_DURING_CALL: c_int = 0;

/// `PJRT_Buffer_Type`.
#[rustfmt::skip]
pub const BUFFER_TYPES: &[(c_int, DType)] = {
    use DType::*;
    &[
        (1, Bool), (2, I8), (3, I16), (4, I32), (5, I64), (6, U8), (7, U16), (8, U32), (9, U64),
        (10, F16), (11, F32), (12, F64), (13, BF16), (14, C64), (15, C128),
        (16, F8E5M2), (17, F8E4M3FN), (18, F8E4M3B11FNUZ), (19, F8E5M2FNUZ), (20, F8E4M3FNUZ),
        (26, F8E4M3), (27, F8E3M4),
    ]
};

/// `PJRT_NamedValue_Type`.
#[derive(Clone, Copy, Debug)]
pub enum NamedValueType {
    String,
    Int64,
    Int64List,
    Float,
    Bool,
}

/// The nameless union in `PJRT_NamedValue`, which [`NamedValue`] calls by one of its members.
#[repr(C)]
pub union OptionValue {
    pub string: *const u8,
    pub int64: i64,
    pub int64_array: *const i64,
    pub float: f32,
    pub bool: bool,
}

/// The start of `PJRT_Api`. The table of functions follows it.
#[repr(C)]
pub struct Api {
    pub struct_size: usize,
    pub extension_start: Handle,
    pub version: Version,
}

/// The arguments of one function of the table.
pub trait Call {
    const NAME: &str;
    const INDEX: usize;
}

/// Declares structs that start with PJRT's common header. `= N` is a function's place in the table.
macro_rules! structs {
    ($($rust:ident $c:literal $(= $index:literal)? { $($field:ident: $ty:ty),* })*) => {
        $(
            #[repr(C)]
            pub struct $rust {
                pub struct_size: usize,
                pub extension_start: Handle,
                $(pub $field: $ty),*
            }

            impl Default for $rust {
                fn default() -> Self {
                    // SAFETY: every field is a number, a flag or a raw pointer, or is made of them.
                    Self { struct_size: size_of::<Self>(), ..unsafe { std::mem::zeroed() } }
                }
            }

            $(impl Call for $rust {
                const NAME: &str = $c;
                const INDEX: usize = $index;
            })?
        )*

        /// Constant expressions in C that hold if the header agrees with these structs.
        #[cfg(test)]
        fn layout_claims() -> Vec<String> {
            let mut claims = vec![];
            $(
                let name = String::from($c) $(+ {
                    let offset = size_of::<Api>() + $index * size_of::<Handle>();
                    claims.push(format!("offsetof(PJRT_Api, {}) == {offset}", $c));
                    "_Args"
                })?;
                claims.push(format!("sizeof({name}) == {}", size_of::<$rust>()));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    claims.push(format!("offsetof({name}, {field}) == {}", std::mem::offset_of!($rust, $field)));
                    claims.push(format!("sizeof((({name}*)0)->{field}) == {}", size_of::<$ty>()));
                )*
            )*
            claims
        }
    };
}

structs! {
    Version "PJRT_Api_Version" { major_version: c_int, minor_version: c_int }
    NamedValue "PJRT_NamedValue" {
        name: *const u8, name_size: usize, r#type: c_int, int64_value: OptionValue, value_size: usize
    }
    Program "PJRT_Program" { code: *const u8, code_size: usize, format: *const u8, format_size: usize }
    TiledLayout "PJRT_Buffer_MemoryLayout_Tiled" {
        minor_to_major: *const i64, minor_to_major_size: usize,
        tile_dims: *const i64, tile_dim_sizes: *const usize, num_tiles: usize
    }
    Layout "PJRT_Buffer_MemoryLayout" { tiled: TiledLayout, r#type: c_int }
    ExecuteOptions "PJRT_ExecuteOptions" {
        send_callbacks: Handle, recv_callbacks: Handle, num_send_ops: usize, num_recv_ops: usize,
        launch_id: c_int,
        non_donatable_input_indices: *const i64, num_non_donatable_input_indices: usize,
        context: Handle, call_location: *const c_char,
        num_tasks: usize, task_ids: *mut c_int, incarnation_ids: *mut i64
    }

    ErrorDestroy "PJRT_Error_Destroy" = 0 { error: Handle }
    ErrorMessage "PJRT_Error_Message" = 1 { error: Handle, message: *const u8, message_size: usize }
    PluginInitialize "PJRT_Plugin_Initialize" = 3 {}
    EventDestroy "PJRT_Event_Destroy" = 5 { event: Handle }
    EventAwait "PJRT_Event_Await" = 8 { event: Handle }
    ClientCreate "PJRT_Client_Create" = 10 {
        create_options: *const NamedValue, num_options: usize,
        kv_get_callback: Handle, kv_get_user_arg: Handle, kv_put_callback: Handle, kv_put_user_arg: Handle,
        client: Handle, kv_try_get_callback: Handle, kv_try_get_user_arg: Handle
    }
    ClientDestroy "PJRT_Client_Destroy" = 11 { client: Handle }
    PlatformName "PJRT_Client_PlatformName" = 12 {
        client: Handle, platform_name: *const u8, platform_name_size: usize
    }
    ClientDevices "PJRT_Client_AddressableDevices" = 16 {
        client: Handle, addressable_devices: *const Handle, num_addressable_devices: usize
    }
    Compile "PJRT_Client_Compile" = 20 {
        client: Handle, program: *const Program,
        compile_options: *const u8, compile_options_size: usize, executable: Handle
    }
    BufferFromHost "PJRT_Client_BufferFromHostBuffer" = 22 {
        client: Handle, data: *const u8, r#type: c_int, dims: *const i64, num_dims: usize,
        byte_strides: *const i64, num_byte_strides: usize, host_buffer_semantics: c_int,
        device: Handle, memory: Handle, device_layout: *const Layout,
        done_with_host_buffer: Handle, buffer: Handle
    }
    DeviceMemory "PJRT_Device_MemoryStats" = 34 {
        device: Handle, bytes_in_use: i64,
        peak_bytes_in_use: i64, peak_bytes_in_use_is_set: bool,
        num_allocs: i64, num_allocs_is_set: bool,
        largest_alloc_size: i64, largest_alloc_size_is_set: bool,
        bytes_limit: i64, bytes_limit_is_set: bool,
        bytes_reserved: i64, bytes_reserved_is_set: bool,
        peak_bytes_reserved: i64, peak_bytes_reserved_is_set: bool,
        bytes_reservable_limit: i64, bytes_reservable_limit_is_set: bool,
        largest_free_block_bytes: i64, largest_free_block_bytes_is_set: bool,
        pool_bytes: i64, pool_bytes_is_set: bool,
        peak_pool_bytes: i64, peak_pool_bytes_is_set: bool
    }
    ExecutableDestroy "PJRT_Executable_Destroy" = 40 { executable: Handle }
    NumOutputs "PJRT_Executable_NumOutputs" = 44 { executable: Handle, num_outputs: usize }
    LoadedExecutableDestroy "PJRT_LoadedExecutable_Destroy" = 50 { executable: Handle }
    GetExecutable "PJRT_LoadedExecutable_GetExecutable" = 51 { loaded_executable: Handle, executable: Handle }
    Execute "PJRT_LoadedExecutable_Execute" = 55 {
        executable: Handle, options: *const ExecuteOptions, argument_lists: *const *const Handle,
        num_devices: usize, num_args: usize, output_lists: *const *mut Handle,
        device_complete_events: *mut Handle, execute_device: Handle
    }
    BufferDestroy "PJRT_Buffer_Destroy" = 58 { buffer: Handle }
    BufferElementType "PJRT_Buffer_ElementType" = 59 { buffer: Handle, r#type: c_int }
    BufferDimensions "PJRT_Buffer_Dimensions" = 60 { buffer: Handle, dims: *const i64, num_dims: usize }
    BufferToHost "PJRT_Buffer_ToHostBuffer" = 70 {
        src: Handle, host_layout: *const Layout, dst: *mut u8, dst_size: usize, event: Handle
    }
    MemoryStats "PJRT_Executable_GetCompiledMemoryStats" = 96 {
        executable: Handle, generated_code_size_in_bytes: i64, argument_size_in_bytes: i64,
        output_size_in_bytes: i64, alias_size_in_bytes: i64, temp_size_in_bytes: i64,
        host_generated_code_size_in_bytes: i64, host_argument_size_in_bytes: i64,
        host_output_size_in_bytes: i64, host_alias_size_in_bytes: i64, host_temp_size_in_bytes: i64,
        peak_memory_in_bytes: i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn layouts_and_constants_match_the_header_in_the_wheel() {
        let mut claims = layout_claims();
        claims.push(format!("PJRT_API_MAJOR == {MAJOR_VERSION}"));
        use NamedValueType as Type;
        for ty in [Type::String, Type::Int64, Type::Int64List, Type::Float, Type::Bool] {
            claims.push(format!("PJRT_NamedValue_k{ty:?} == {}", ty as c_int));
        }
        claims.push("PJRT_Buffer_MemoryLayout_Type_Tiled == 0".into());
        claims.push(format!("PJRT_HostBufferSemantics_kImmutableOnlyDuringCall == {HOST_BUFFER_READ_ONLY_DURING_CALL}"));
        for (code, dtype) in BUFFER_TYPES {
            let name = if *dtype == DType::Bool {
                "pred"
            } else if dtype.complex_part().is_some() {
                &format!("{dtype:?}")
            } else {
                &dtype.name().replace("ui", "u").replace('i', "s")
            };
            claims.push(format!("PJRT_Buffer_Type_{} == {code}", name.to_uppercase()));
        }
        let asserts: String =
            claims.iter().map(|claim| format!("static_assert({claim});\n")).collect();
        let source = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
        std::fs::write(&source, format!("#include <pjrt_c_api.h>\n{asserts}")).unwrap();

        let headers = crate::runtime::find_plugin(None).unwrap().with_file_name("include");
        let mut compiler = Command::new("c++");
        compiler
            .args(["-std=c++17", "-fsyntax-only", "-fpermissive", "-I"])
            .arg(headers)
            .arg(source.path());
        let output = compiler.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
