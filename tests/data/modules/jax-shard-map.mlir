module @jit__lambda attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["rows"=4]> {stablehlo.mesh = {axes = [{name = "rows", size = 4 : i64}]}}
  func.func public @main(%arg0: tensor<4x8xf32>, %arg1: tensor<2x2xi32>) -> (tensor<4x8xf32> {jax.result_info = "result"}) {
    %0 = sdy.manual_computation(%arg0, %arg1) in_shardings=[<@mesh, [{"rows"}, {}]>, <@mesh, [{}, {}]>] out_shardings=[<@mesh, [{"rows"}, {}]>] manual_axes={"rows"} (%arg2: tensor<1x8xf32>, %arg3: tensor<2x2xi32>) {
      %1:3 = stablehlo.custom_call @randhlo.Dropout(%arg2, %arg3) {backend_config = "", mhlo.backend_config = {drop_prob = 2.500000e-01 : f32}, operand_layouts = [dense<[1, 0]> : tensor<2xindex>, dense<[1, 0]> : tensor<2xindex>], result_layouts = [dense<[1, 0]> : tensor<2xindex>, dense<0> : tensor<1xindex>, dense<[1, 0]> : tensor<2xindex>]} : (tensor<1x8xf32>, tensor<2x2xi32>) -> (tensor<1x8xf32>, tensor<8xui8>, tensor<2x2xi32>)
      %2 = func.call @relu(%1#0) : (tensor<1x8xf32>) -> tensor<1x8xf32>
      sdy.return %2 : tensor<1x8xf32>
    } : (tensor<4x8xf32>, tensor<2x2xi32>) -> tensor<4x8xf32>
    return %0 : tensor<4x8xf32>
  }
  func.func private @relu(%arg0: tensor<1x8xf32>) -> tensor<1x8xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x8xf32>
    %1 = stablehlo.maximum %arg0, %0 : tensor<1x8xf32>
    return %1 : tensor<1x8xf32>
  }
}
