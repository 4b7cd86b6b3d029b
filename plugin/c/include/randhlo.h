/* randhlo's C API: text in, and text or an error out. Link with -lrandhlo_c.
 *
 * Any thread may call any function at any time. The library's MLIR is private to it, so it can
 * share a process with another.
 *
 * A list is an array of UTF-8 strings that ends in NULL; NULL itself is the empty list.
 * A function with an `out` always sets it to a NUL-terminated string: the answer after RANDHLO_OK,
 * and the message after anything else. Pass that string to randhlo_free.
 */
#ifndef RANDHLO_H
#define RANDHLO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Grows when a function or an option is added. Nothing is ever changed or removed, so a library
 * serves this header if randhlo_abi_version() >= RANDHLO_ABI_VERSION. */
#define RANDHLO_ABI_VERSION 3

typedef int32_t randhlo_status;
enum {
  RANDHLO_OK = 0,
  RANDHLO_BAD_INPUT = 1,   /* The input is wrong. */
  RANDHLO_UNSUPPORTED = 2, /* It makes sense, but randhlo does not handle it. */
  RANDHLO_OVER_LIMIT = 3,  /* It is past a documented limit. */
  RANDHLO_BUG = 4          /* randhlo is wrong. */
};

uint32_t randhlo_abi_version(void);

/* The release, such as "0.2.0". Do not free it. */
const char *randhlo_version(void);

/* Replaces the placeholders in the `size` bytes at `source`: MLIR text, bytecode or a portable
 * artifact. All but generic text is read by jaxlib or stablehlo-opt, in a subprocess.
 *
 * `options` is a list of:
 *   prefix=P                     what a placeholder's name starts with (randhlo.)
 *   emit=fused|native            how random bits are spelled (fused)
 *   target=xla-cpu|xla-gpu|generic|portable
 *                                the backend to lower for (xla-cpu)
 *   without=A,B                  the StableHLO ops and the element types that the backend lacks
 *   keep=A,B                     the ops that stay composites for the backend's own kernels
 *   expand_rng=true|false        also replace stablehlo.rng_bit_generator, as portable does (false)
 *   file_name=NAME               the source's name, for errors and locations
 *   pretty=true|false            print StableHLO's pretty form, in that subprocess (false)
 *   inline_in_unregistered=true|false
 *                                put no call inside an op with one region, where an MLIR
 *                                without StableHLO rejects it (false)
 */
randhlo_status randhlo_legalize(const char *source, size_t size, const char *const *options,
                                char **out);

/* A module whose @main computes `op`. `types` is a list like {"4x8xf32", NULL} and `attributes`
 * one like {"drop_prob=0.1", NULL}, as on the command line. `options` may hold emit, target,
 * without and keep. */
randhlo_status randhlo_lower(const char *op, const char *const *types,
                             const char *const *attributes, const char *const *options, char **out);

/* The results that randhlo_lower's @main would have, a line like "y=4x8xf32" for each. It builds no
 * IR. */
randhlo_status randhlo_result_types(const char *op, const char *const *types,
                                    const char *const *attributes, char **out);

/* Every op's signature and derivatives, as the JSON that `randhlo list --json` prints. */
randhlo_status randhlo_signatures(char **out);

/* Frees a string from `out`. NULL is ignored. */
void randhlo_free(char *text);

#ifdef __cplusplus
}
#endif

#endif
