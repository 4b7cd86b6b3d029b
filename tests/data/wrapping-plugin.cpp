// A PJRT plugin that hands its work to the plugin REAL, and differs from it as these macros say:
//   PLATFORM  the platform's name
//   TARGET    it compiles only modules for this target
//   LIMIT     a device has this many bytes, of which 1 KiB are in use
//   BARE      it lacks every optional call, and its table ends early
// It prints its client options, and passes none of them on.

#include <dlfcn.h>
#include <pjrt_c_api.h>
#include <stdio.h>
#include <string.h>

static PJRT_Api real, ours;

static PJRT_Error *create(PJRT_Client_Create_Args *args) {
  for (size_t i = 0; i < args->num_options; i++) {
    const PJRT_NamedValue &it = args->create_options[i];
    fprintf(stderr, "%.*s:", (int)it.name_size, it.name);
    switch (it.type) {
    case PJRT_NamedValue_kString: fprintf(stderr, " string <%.*s>", (int)it.value_size, it.string_value); break;
    case PJRT_NamedValue_kInt64: fprintf(stderr, " int %ld", it.int64_value); break;
    case PJRT_NamedValue_kFloat: fprintf(stderr, " float %g", it.float_value); break;
    case PJRT_NamedValue_kBool: fprintf(stderr, " bool %d", it.bool_value); break;
    case PJRT_NamedValue_kInt64List:
      fprintf(stderr, " list");
      for (size_t j = 0; j < it.value_size; j++) fprintf(stderr, " %ld", it.int64_array_value[j]);
    }
    fprintf(stderr, "\n");
  }
  args->num_options = 0;
  return real.PJRT_Client_Create(args);
}

extern "C" const PJRT_Api *GetPjrtApi() {
  if (ours.struct_size) return &ours;
  ours = real = *((const PJRT_Api *(*)())dlsym(dlopen(REAL, RTLD_NOW), "GetPjrtApi"))();
  ours.PJRT_Client_Create = create;
  ours.PJRT_Client_Compile = [](PJRT_Client_Compile_Args *args) {
    PJRT_Program program = *args->program;
    if (!strstr(program.code, "lowering.target = \"" TARGET "\"")) {
      program.code = (char *)"wrong.target";
      program.code_size = strlen(program.code);
    }
    args->program = &program;
    return real.PJRT_Client_Compile(args);
  };
#ifdef PLATFORM
  ours.PJRT_Client_PlatformName = [](PJRT_Client_PlatformName_Args *args) -> PJRT_Error * {
    args->platform_name = PLATFORM;
    args->platform_name_size = strlen(PLATFORM);
    return nullptr;
  };
#endif
#ifdef LIMIT
  ours.PJRT_Device_MemoryStats = [](PJRT_Device_MemoryStats_Args *args) -> PJRT_Error * {
    args->bytes_in_use = 1024;
    args->bytes_limit = LIMIT;
    args->bytes_limit_is_set = true;
    return nullptr;
  };
#endif
#ifdef BARE
  ours.PJRT_Plugin_Initialize = nullptr;
  ours.PJRT_Client_PlatformName = nullptr;
  ours.PJRT_Device_MemoryStats = nullptr;
  ours.struct_size = offsetof(PJRT_Api, PJRT_Buffer_IsOnCpu);
#endif
  return &ours;
}
