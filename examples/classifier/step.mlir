// One training step of a feed-forward classifier. Each "randhlo.OP" is a placeholder.
//
// A wrong class costs 1. The gradient of the cross-entropy is then linear in the costs, so a merged
// row learns as its examples would together, and an unused row learns nothing.

!atoms = tensor<128x3xui64>
!table_keys = tensor<12xui64>
!table = tensor<12x24xf32>
!default = tensor<24xf32>
!weights = tensor<24x3xf32>
!keys = tensor<32x3xui64>
!values = tensor<32x3xf32>
!hidden = tensor<32x24xf32>
!scores = tensor<32x3xf32>
!valid = tensor<32x3xi1>
!rows = tensor<32xi32>

func.func @main(
  %table: !table, %default: !default, %weights: !weights, %table_keys: !table_keys,
  %atoms: !atoms, %costs: tensor<128x3xf32>
) -> (!table, !default, !weights, !rows, !rows, tensor<i32>) {
  // Examples with the same atoms share a row.
  %hashes, %any = "randhlo.FeatureHash"(%atoms) {templates = [[0, 1, 2]]} : (!atoms) -> (tensor<128x1xui64>, tensor<128x1xi1>)
  %signatures = "stablehlo.reshape"(%hashes) : (tensor<128x1xui64>) -> tensor<128xui64>
  %every_class = "stablehlo.constant"() {value = dense<true> : tensor<128x3xi1>} : () -> tensor<128x3xi1>
  %first, %cost, %valid, %count, %consumed = "randhlo.MinibatchMerge"(%signatures, %costs, %every_class) {batch_size = 32}
      : (tensor<128xui64>, tensor<128x3xf32>, tensor<128x3xi1>) -> (!rows, !scores, !valid, tensor<i32>, tensor<i32>)
  %batch = "stablehlo.gather"(%atoms, %first) {
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 3>
  } : (!atoms, !rows) -> tensor<32x3xui64>

  // Forward. Each atom is a feature, so the hidden layer has to combine them.
  %keys, %present = "randhlo.FeatureHash"(%batch) {templates = [[0], [1], [2]]} : (tensor<32x3xui64>) -> (!keys, tensor<32x3xi1>)
  %values = "stablehlo.convert"(%present) : (tensor<32x3xi1>) -> !values
  %embedded = "randhlo.SparseEmbed"(%table_keys, %table, %default, %keys, %values) : (!table_keys, !table, !default, !keys, !values) -> !hidden
  %zero = "stablehlo.constant"() {value = dense<0.0> : !hidden} : () -> !hidden
  %active = "stablehlo.maximum"(%embedded, %zero) : (!hidden, !hidden) -> !hidden
  %hidden, %mask = "randhlo.Dropout"(%active) {has_side_effect = true, drop_prob = 0.1} : (!hidden) -> (!hidden, tensor<768xui8>)
  %scores = "stablehlo.dot"(%hidden, %weights) : (!hidden, !weights) -> !scores
  %guess = "randhlo.ArgMaxValid"(%scores, %valid) : (!scores, !valid) -> !rows

  // Backward. The gradient is scaled by the learning rate from the start.
  %dscores = call @gradient(%scores, %cost) : (!scores, !scores) -> !scores
  %dweights = "stablehlo.dot_general"(%hidden, %dscores) {
    dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>
  } : (!hidden, !scores) -> !weights
  %dhidden = "stablehlo.dot_general"(%dscores, %weights) {
    dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>
  } : (!scores, !weights) -> !hidden
  %dactive = "randhlo.DropoutBackward"(%dhidden, %mask) {drop_prob = 0.1} : (!hidden, tensor<768xui8>) -> !hidden
  %slope = "stablehlo.sign"(%active) : (!hidden) -> !hidden
  %dembedded = "stablehlo.multiply"(%dactive, %slope) : (!hidden, !hidden) -> !hidden
  %dtable, %ddefault = "randhlo.SparseEmbedBackward"(%dembedded, %table_keys, %keys, %values) : (!hidden, !table_keys, !keys, !values) -> (!table, !default)

  %next_table = "stablehlo.subtract"(%table, %dtable) : (!table, !table) -> !table
  %next_default = "stablehlo.subtract"(%default, %ddefault) : (!default, !default) -> !default
  %next_weights = "stablehlo.subtract"(%weights, %dweights) : (!weights, !weights) -> !weights
  return %next_table, %next_default, %next_weights, %first, %guess, %consumed : !table, !default, !weights, !rows, !rows, tensor<i32>
}

// rate * n * (softmax(scores) - the right class), for a row of n examples.
func.func private @gradient(%scores: !scores, %cost: !scores) -> !scores {
  // A product with ones puts a row's sum in each of its elements.
  %ones = "stablehlo.constant"() {value = dense<1.0> : tensor<3x3xf32>} : () -> tensor<3x3xf32>
  %odds = "stablehlo.exponential"(%scores) : (!scores) -> !scores
  %total = "stablehlo.dot"(%odds, %ones) : (!scores, tensor<3x3xf32>) -> !scores
  %p = "stablehlo.divide"(%odds, %total) : (!scores, !scores) -> !scores

  // Each example has two wrong classes.
  %halves = "stablehlo.constant"() {value = dense<0.5> : tensor<3x3xf32>} : () -> tensor<3x3xf32>
  %n = "stablehlo.dot"(%cost, %halves) : (!scores, tensor<3x3xf32>) -> !scores
  %expected = "stablehlo.multiply"(%n, %p) : (!scores, !scores) -> !scores
  %observed = "stablehlo.subtract"(%n, %cost) : (!scores, !scores) -> !scores
  %slope = "stablehlo.subtract"(%expected, %observed) : (!scores, !scores) -> !scores
  %rate = "stablehlo.constant"() {value = dense<0.01> : !scores} : () -> !scores
  %step = "stablehlo.multiply"(%rate, %slope) : (!scores, !scores) -> !scores
  return %step : !scores
}
