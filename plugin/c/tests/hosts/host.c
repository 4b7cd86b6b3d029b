/* A host of the C API. Prints the legalized form of a file, then checks the rest of the API. */
#include <pthread.h>
#include <randhlo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds)                                          \
  do {                                                        \
    if (!(holds)) {                                           \
      fprintf(stderr, "line %d: %s\n", __LINE__, #holds);     \
      exit(1);                                                \
    }                                                         \
  } while (0)
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { THREADS = 8, ROUNDS = 5, SMALL_STACK = 128 << 10, DEPTH = 990 };

static char source[1 << 16];
static size_t size;
static char *expected;

static void expect(randhlo_status got, randhlo_status wanted, char **out, const char *part) {
  if (got != wanted || !strstr(*out, part)) {
    fprintf(stderr, "wanted %d and \"%s\", got %d and \"%s\"\n", wanted, part, got, *out);
    exit(1);
  }
  randhlo_free(*out);
}

static void lowers(void) {
  char *out;
  expect(randhlo_lower("Dropout", LIST("4x8xf32"), LIST("drop_prob=0.1"), LIST("emit=native"), &out),
         RANDHLO_OK, &out, "stablehlo.rng_bit_generator");
  expect(randhlo_lower("Gumbel", NULL, LIST("shape=4"), LIST("target=xla-gpu"), &out), RANDHLO_OK,
         &out, "lowering.target = \"xla-gpu\"");
  expect(randhlo_lower("Gumbel", NULL, LIST("shape=4"), LIST("target=tpu"), &out),
         RANDHLO_BAD_INPUT, &out, "expected xla-cpu, xla-gpu, generic or portable");
  expect(randhlo_lower("Dropout", LIST("4xf32"), LIST("drop_prob=2"), NULL, &out),
         RANDHLO_BAD_INPUT, &out, "got `2`");
  expect(randhlo_lower("Dropout", LIST("?xf32"), LIST("drop_prob=0.5"), NULL, &out), RANDHLO_OK,
         &out, "tensor<?xui8>");
  expect(randhlo_lower("Shuffle", LIST("?xf32"), NULL, NULL, &out), RANDHLO_UNSUPPORTED, &out,
         "static size along axis 0");
  expect(randhlo_lower("Dropout", LIST("99999999999x99999999999xf32"), NULL, NULL, &out),
         RANDHLO_OVER_LIMIT, &out, "too many elements");
  expect(randhlo_lower("\xff", NULL, NULL, NULL, &out), RANDHLO_BAD_INPUT, &out, "not UTF-8");
  expect(randhlo_result_types("Dropout", LIST("4x8xf32"), LIST("drop_prob=0.1"), &out), RANDHLO_OK,
         &out, "y=4x8xf32\nmask=32xui8\nkey=2x2xi32\n");
  expect(randhlo_result_types("Permutation", NULL, LIST("n=3e9"), &out), RANDHLO_OVER_LIMIT, &out,
         "2^31");
  expect(randhlo_signatures(&out), RANDHLO_OK, &out, "\"op\": \"LogGammaSlope\"");
  expect(randhlo_lower(NULL, NULL, NULL, NULL, &out), RANDHLO_BAD_INPUT, &out, "`op` is NULL");
}

static void legalizes(void) {
  char *out;
  expect(randhlo_legalize(source, size, LIST("prefix=other."), &out), RANDHLO_OK, &out,
         "\"randhlo.Dropout\"");
  expect(randhlo_legalize(source, size, LIST("pretty=true", "emit=native"), &out), RANDHLO_OK, &out,
         "= stablehlo.rng_bit_generator");
  expect(randhlo_legalize(source, size, LIST("target=portable", "expand_rng=true"), &out),
         RANDHLO_OK, &out, "lowering.target = \"portable\"");
  expect(randhlo_legalize(source, size, LIST("keep=Dropout", "without=unsigned,case"), &out),
         RANDHLO_OK, &out, "stablehlo.composite");
  expect(randhlo_legalize(source, size / 2, LIST("file_name=half.mlir"), &out), RANDHLO_BAD_INPUT,
         &out, "half.mlir:");
  expect(randhlo_legalize(source, size + 1, NULL, &out), RANDHLO_BAD_INPUT, &out, "byte 0x00");
  expect(randhlo_legalize(source, size, LIST("emitt=fused"), &out), RANDHLO_BAD_INPUT, &out,
         "unknown option `emitt`");
  expect(randhlo_legalize(source, size, LIST("pretty"), &out), RANDHLO_BAD_INPUT, &out,
         "expected NAME=VALUE");
  expect(randhlo_legalize(NULL, 0, NULL, &out), RANDHLO_BAD_INPUT, &out, "`source` is NULL");
  CHECK(randhlo_legalize(source, size, NULL, NULL) == RANDHLO_BAD_INPUT);
  randhlo_free(NULL);
}

static void *work(void *unused) {
  char *out, deep[2 * DEPTH + 32] = "module attributes {a.b = ";
  char *end = deep + strlen(deep);
  memset(end, '[', DEPTH);
  memset(end + DEPTH, ']', DEPTH);
  strcpy(end + 2 * DEPTH, "} {}");
  expect(randhlo_legalize(deep, strlen(deep), NULL, &out), RANDHLO_OK, &out, "[[[]]]");

  for (int round = 0; round < ROUNDS; round++) {
    CHECK(randhlo_legalize(source, size, NULL, &out) == RANDHLO_OK && !strcmp(out, expected));
    randhlo_free(out);
    lowers();
  }
  return unused;
}

int main(int argc, char **argv) {
  CHECK(argc == 2 && randhlo_abi_version() == RANDHLO_ABI_VERSION);
  FILE *file = fopen(argv[1], "rb");
  CHECK(file);
  size = fread(source, 1, sizeof source - 1, file);
  fclose(file);
  CHECK(randhlo_legalize(source, size, NULL, &expected) == RANDHLO_OK);
  printf("// %s\n%s", randhlo_version(), expected);
  legalizes();

  pthread_t threads[THREADS];
  pthread_attr_t small;
  CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, SMALL_STACK));
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], &small, work, NULL));
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
  randhlo_free(expected);
  return 0;
}
