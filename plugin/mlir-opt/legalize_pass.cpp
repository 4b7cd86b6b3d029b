// The pass `randhlo-legalize`, for mlir-opt's --load-pass-plugin. It hands the module to the C API
// as text, because the library's MLIR is not the host's.

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>
#include <mlir/IR/AttrTypeSubElements.h>
#include <mlir/IR/BuiltinDialect.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Tools/Plugins/PassPlugin.h>
#include <randhlo.h>

#include <memory>
#include <string>

namespace {

using namespace mlir;

struct LegalizePass : PassWrapper<LegalizePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LegalizePass)

  Option<std::string> prefix{*this, "prefix", llvm::cl::init("randhlo."),
                             llvm::cl::desc("What a placeholder's name starts with")};
  Option<std::string> emit{*this, "emit", llvm::cl::init("fused"),
                           llvm::cl::desc("How random bits are spelled: fused or native")};
  Option<std::string> target{*this, "target", llvm::cl::init("xla-cpu"),
                             llvm::cl::desc("The backend: xla-cpu, xla-gpu, generic or portable")};
  ListOption<std::string> without{*this, "without",
                                  llvm::cl::desc("The ops and the types that the backend lacks")};
  ListOption<std::string> keep{*this, "keep", llvm::cl::desc("The ops that stay composites")};
  Option<bool> expandRng{*this, "expand-rng", llvm::cl::init(false),
                         llvm::cl::desc("Also replace stablehlo.rng_bit_generator")};

  LegalizePass() = default;
  // The pass manager copies the options' values itself.
  LegalizePass(const LegalizePass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "randhlo-legalize"; }
  StringRef getDescription() const override { return "Replace random placeholders with StableHLO"; }

  // A pass may load no dialect while it runs, and the result has functions even if the input has none.
  LogicalResult initialize(MLIRContext *context) override {
    context->getOrLoadDialect("func");
    return success();
  }

  void runOnOperation() override {
    if (failed(legalize(getOperation()))) signalPassFailure();
  }

  LogicalResult legalize(ModuleOp module) {
    std::string source;
    llvm::raw_string_ostream stream(source);
    // Each flag is set, so that the host's --mlir-elide-* options cannot cut data out.
    // Resources, which hold a model's weights, stay with the host: see reattachResources.
    module->print(stream, OpPrintingFlags()
                              .printGenericOpForm()
                              .enableDebugInfo(true, false)
                              .elideLargeElementsAttrs(INT64_MAX)
                              .elideLargeResourceString(0)
                              .skipRegions(false));

    std::string prefixOption = "prefix=" + prefix, emitOption = "emit=" + emit;
    std::string targetOption = "target=" + target;
    std::string withoutOption = "without=" + llvm::join(without.begin(), without.end(), ",");
    std::string keepOption = "keep=" + llvm::join(keep.begin(), keep.end(), ",");
    bool knowsStablehlo = getContext().isOperationRegistered("stablehlo.case");
    const char *options[] = {prefixOption.c_str(), emitOption.c_str(), targetOption.c_str(),
                             withoutOption.c_str(), keepOption.c_str(),
                             expandRng ? "expand_rng=true" : "expand_rng=false",
                             knowsStablehlo ? nullptr : "inline_in_unregistered=true", nullptr};
    char *out = nullptr;
    randhlo_status status = randhlo_legalize(source.data(), source.size(), options, &out);
    std::unique_ptr<char, decltype(&randhlo_free)> text(out, randhlo_free);
    if (status != RANDHLO_OK) return report(text.get());

    ParserConfig config(&getContext(), /*verifyAfterParse=*/false);
    OwningOpRef<ModuleOp> legal = parseSourceString<ModuleOp>(text.get(), config);
    if (!legal) return failure();
    reattachResources(*legal);
    module->setAttrs(legal.get()->getAttrDictionary());
    module.getBodyRegion().takeBody(legal->getBodyRegion());
    return success();
  }

  // The context already has each resource, so the parser has made an empty one named `NAME_1`,
  // `NAME_2` or the like. This puts the original back.
  void reattachResources(ModuleOp module) {
    auto &blobs = DenseResourceElementsHandle::getManagerInterface(&getContext()).getBlobManager();
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](DenseResourceElementsAttr parsed) -> Attribute {
      DenseResourceElementsHandle empty = parsed.getRawHandle();
      auto *original = blobs.lookup(empty.getKey().rsplit('_').first);
      if (!original) return parsed;
      return DenseResourceElementsAttr::get(parsed.getType(), {original, empty.getDialect()});
    });
    module->walk([&](Operation *op) {
      replacer.replaceElementsIn(op);
      // That leaves out the properties of an unregistered op.
      if (Attribute properties = op->isRegistered() ? Attribute() : op->getPropertiesAsAttribute())
        (void)op->setPropertiesFromAttribute(replacer.replace(properties), nullptr);
    });
  }

  // Turns "file:line:column: message" back into a location, so that the host shows the line.
  LogicalResult report(StringRef message) {
    SmallVector<StringRef> parts;
    unsigned line = 0, column = 0;
    if (!llvm::Regex("^([^:]*):([0-9]+):([0-9]+): (.*)$").match(message, &parts) ||
        parts[2].getAsInteger(10, line) || parts[3].getAsInteger(10, column))
      return emitError(getOperation().getLoc(), message);
    return emitError(FileLineColLoc::get(&getContext(), parts[1], line, column), parts[4]);
  }
};

} // namespace

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "randhlo", randhlo_version(),
          [] { PassRegistration<LegalizePass>(); }};
}
