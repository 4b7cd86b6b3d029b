module {
  sdy.mesh @mesh = <["rows"=1]>
  func.func public @main(%x: tensor<2x4xf32>, %key: tensor<2x2xi32>) -> tensor<2x4xf32> {
    %0 = sdy.manual_computation(%x, %key) in_shardings=[<@mesh, [{"rows"}, {}]>, <@mesh, [{}, {}]>] out_shardings=[<@mesh, [{"rows"}, {}]>] manual_axes={"rows"} (%a: tensor<2x4xf32>, %k: tensor<2x2xi32>) {
      %1:3 = "randhlo.Dropout"(%a, %k) {drop_prob = 0.25} : (tensor<2x4xf32>, tensor<2x2xi32>) -> (tensor<2x4xf32>, tensor<8xui8>, tensor<2x2xi32>)
      %2 = "stablehlo.all_reduce"(%1#0) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<0> : tensor<1x1xi64>, use_global_device_ids}> ({
      ^bb0(%left: tensor<f32>, %right: tensor<f32>):
        %3 = stablehlo.add %left, %right : tensor<f32>
        stablehlo.return %3 : tensor<f32>
      }) : (tensor<2x4xf32>) -> tensor<2x4xf32>
      sdy.return %2 : tensor<2x4xf32>
    } : (tensor<2x4xf32>, tensor<2x2xi32>) -> tensor<2x4xf32>
    return %0 : tensor<2x4xf32>
  }
}
