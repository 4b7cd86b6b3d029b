func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %zero = "stablehlo.constant"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %result = "stablehlo.case"(%zero) ({
    %y, %mask = "randhlo.Dropout"(%x) {drop_prob = 0.5} : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xui8>)
    "stablehlo.return"(%y) : (tensor<8xf32>) -> ()
  }) : (tensor<i32>) -> tensor<8xf32>
  return %result : tensor<8xf32>
}
