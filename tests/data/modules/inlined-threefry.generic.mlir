"builtin.module"() <{sym_name = "jit__lambda"}> ({
  "func.func"() <{arg_attrs = [{}], function_type = (tensor<2xui32>) -> tensor<4x8xui32>, res_attrs = [{jax.result_info = "result"}], sym_name = "main", sym_visibility = "public"}> ({
  ^bb0(%arg0: tensor<2xui32>):
    %0 = "stablehlo.slice"(%arg0) <{limit_indices = array<i64: 1>, start_indices = array<i64: 0>, strides = array<i64: 1>}> : (tensor<2xui32>) -> tensor<1xui32>
    %1 = "stablehlo.reshape"(%0) : (tensor<1xui32>) -> tensor<ui32>
    %2 = "stablehlo.slice"(%arg0) <{limit_indices = array<i64: 2>, start_indices = array<i64: 1>, strides = array<i64: 1>}> : (tensor<2xui32>) -> tensor<1xui32>
    %3 = "stablehlo.reshape"(%2) : (tensor<1xui32>) -> tensor<ui32>
    %4 = "stablehlo.iota"() <{iota_dimension = 0 : i64}> : () -> tensor<4x8xui64>
    %5 = "stablehlo.iota"() <{iota_dimension = 1 : i64}> : () -> tensor<4x8xui64>
    %6 = "stablehlo.constant"() <{value = dense<8> : tensor<ui64>}> : () -> tensor<ui64>
    %7 = "stablehlo.broadcast_in_dim"(%6) <{broadcast_dimensions = array<i64>}> : (tensor<ui64>) -> tensor<4x8xui64>
    %8 = "stablehlo.multiply"(%7, %4) : (tensor<4x8xui64>, tensor<4x8xui64>) -> tensor<4x8xui64>
    %9 = "stablehlo.constant"() <{value = dense<1> : tensor<ui64>}> : () -> tensor<ui64>
    %10 = "stablehlo.broadcast_in_dim"(%9) <{broadcast_dimensions = array<i64>}> : (tensor<ui64>) -> tensor<4x8xui64>
    %11 = "stablehlo.multiply"(%10, %5) : (tensor<4x8xui64>, tensor<4x8xui64>) -> tensor<4x8xui64>
    %12 = "stablehlo.add"(%8, %11) : (tensor<4x8xui64>, tensor<4x8xui64>) -> tensor<4x8xui64>
    %13 = "stablehlo.constant"() <{value = dense<32> : tensor<ui64>}> : () -> tensor<ui64>
    %14 = "stablehlo.broadcast_in_dim"(%13) <{broadcast_dimensions = array<i64>}> : (tensor<ui64>) -> tensor<4x8xui64>
    %15 = "stablehlo.shift_right_logical"(%12, %14) : (tensor<4x8xui64>, tensor<4x8xui64>) -> tensor<4x8xui64>
    %16 = "stablehlo.convert"(%12) : (tensor<4x8xui64>) -> tensor<4x8xui32>
    %17 = "stablehlo.convert"(%15) : (tensor<4x8xui64>) -> tensor<4x8xui32>
    %18 = "stablehlo.constant"() <{value = dense<[13, 15, 26, 6]> : tensor<4xui32>}> : () -> tensor<4xui32>
    %19 = "stablehlo.constant"() <{value = dense<[17, 29, 16, 24]> : tensor<4xui32>}> : () -> tensor<4xui32>
    %20 = "stablehlo.xor"(%1, %3) : (tensor<ui32>, tensor<ui32>) -> tensor<ui32>
    %21 = "stablehlo.constant"() <{value = dense<466688986> : tensor<ui32>}> : () -> tensor<ui32>
    %22 = "stablehlo.xor"(%20, %21) : (tensor<ui32>, tensor<ui32>) -> tensor<ui32>
    %23 = "stablehlo.broadcast_in_dim"(%1) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
    %24 = "stablehlo.add"(%17, %23) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
    %25 = "stablehlo.broadcast_in_dim"(%3) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
    %26 = "stablehlo.add"(%16, %25) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
    %27 = "stablehlo.constant"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %28 = "stablehlo.constant"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %29:9 = "stablehlo.while"(%28, %27, %24, %26, %3, %22, %1, %18, %19) ({
    ^bb0(%arg10: tensor<i32>, %arg11: tensor<i32>, %arg12: tensor<4x8xui32>, %arg13: tensor<4x8xui32>, %arg14: tensor<ui32>, %arg15: tensor<ui32>, %arg16: tensor<ui32>, %arg17: tensor<4xui32>, %arg18: tensor<4xui32>):
      %88 = "stablehlo.constant"() <{value = dense<5> : tensor<i32>}> : () -> tensor<i32>
      %89 = "stablehlo.compare"(%arg10, %88) <{compare_type = #stablehlo<comparison_type SIGNED>, comparison_direction = #stablehlo<comparison_direction LT>}> : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "stablehlo.return"(%89) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg1: tensor<i32>, %arg2: tensor<i32>, %arg3: tensor<4x8xui32>, %arg4: tensor<4x8xui32>, %arg5: tensor<ui32>, %arg6: tensor<ui32>, %arg7: tensor<ui32>, %arg8: tensor<4xui32>, %arg9: tensor<4xui32>):
      %31 = "stablehlo.constant"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
      %32 = "stablehlo.add"(%arg2, %31) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %33 = "stablehlo.slice"(%arg8) <{limit_indices = array<i64: 1>, start_indices = array<i64: 0>, strides = array<i64: 1>}> : (tensor<4xui32>) -> tensor<1xui32>
      %34 = "stablehlo.reshape"(%33) : (tensor<1xui32>) -> tensor<ui32>
      %35 = "stablehlo.slice"(%arg8) <{limit_indices = array<i64: 2>, start_indices = array<i64: 1>, strides = array<i64: 1>}> : (tensor<4xui32>) -> tensor<1xui32>
      %36 = "stablehlo.reshape"(%35) : (tensor<1xui32>) -> tensor<ui32>
      %37 = "stablehlo.slice"(%arg8) <{limit_indices = array<i64: 3>, start_indices = array<i64: 2>, strides = array<i64: 1>}> : (tensor<4xui32>) -> tensor<1xui32>
      %38 = "stablehlo.reshape"(%37) : (tensor<1xui32>) -> tensor<ui32>
      %39 = "stablehlo.slice"(%arg8) <{limit_indices = array<i64: 4>, start_indices = array<i64: 3>, strides = array<i64: 1>}> : (tensor<4xui32>) -> tensor<1xui32>
      %40 = "stablehlo.reshape"(%39) : (tensor<1xui32>) -> tensor<ui32>
      %41 = "stablehlo.add"(%arg3, %arg4) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %42 = "stablehlo.broadcast_in_dim"(%34) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %43 = "stablehlo.shift_left"(%arg4, %42) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %44 = "stablehlo.constant"() <{value = dense<32> : tensor<ui32>}> : () -> tensor<ui32>
      %45 = "stablehlo.subtract"(%44, %34) : (tensor<ui32>, tensor<ui32>) -> tensor<ui32>
      %46 = "stablehlo.broadcast_in_dim"(%45) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %47 = "stablehlo.shift_right_logical"(%arg4, %46) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %48 = "stablehlo.or"(%43, %47) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %49 = "stablehlo.xor"(%41, %48) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %50 = "stablehlo.add"(%41, %49) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %51 = "stablehlo.broadcast_in_dim"(%36) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %52 = "stablehlo.shift_left"(%49, %51) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %53 = "stablehlo.constant"() <{value = dense<32> : tensor<ui32>}> : () -> tensor<ui32>
      %54 = "stablehlo.subtract"(%53, %36) : (tensor<ui32>, tensor<ui32>) -> tensor<ui32>
      %55 = "stablehlo.broadcast_in_dim"(%54) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %56 = "stablehlo.shift_right_logical"(%49, %55) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %57 = "stablehlo.or"(%52, %56) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %58 = "stablehlo.xor"(%50, %57) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %59 = "stablehlo.add"(%50, %58) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %60 = "stablehlo.broadcast_in_dim"(%38) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %61 = "stablehlo.shift_left"(%58, %60) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %62 = "stablehlo.constant"() <{value = dense<32> : tensor<ui32>}> : () -> tensor<ui32>
      %63 = "stablehlo.subtract"(%62, %38) : (tensor<ui32>, tensor<ui32>) -> tensor<ui32>
      %64 = "stablehlo.broadcast_in_dim"(%63) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %65 = "stablehlo.shift_right_logical"(%58, %64) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %66 = "stablehlo.or"(%61, %65) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %67 = "stablehlo.xor"(%59, %66) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %68 = "stablehlo.add"(%59, %67) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %69 = "stablehlo.broadcast_in_dim"(%40) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %70 = "stablehlo.shift_left"(%67, %69) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %71 = "stablehlo.constant"() <{value = dense<32> : tensor<ui32>}> : () -> tensor<ui32>
      %72 = "stablehlo.subtract"(%71, %40) : (tensor<ui32>, tensor<ui32>) -> tensor<ui32>
      %73 = "stablehlo.broadcast_in_dim"(%72) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %74 = "stablehlo.shift_right_logical"(%67, %73) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %75 = "stablehlo.or"(%70, %74) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %76 = "stablehlo.xor"(%68, %75) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %77 = "stablehlo.broadcast_in_dim"(%arg5) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %78 = "stablehlo.add"(%68, %77) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %79 = "stablehlo.broadcast_in_dim"(%arg6) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %80 = "stablehlo.add"(%76, %79) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %81 = "stablehlo.constant"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
      %82 = "stablehlo.add"(%arg2, %81) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %83 = "stablehlo.convert"(%82) : (tensor<i32>) -> tensor<ui32>
      %84 = "stablehlo.broadcast_in_dim"(%83) <{broadcast_dimensions = array<i64>}> : (tensor<ui32>) -> tensor<4x8xui32>
      %85 = "stablehlo.add"(%80, %84) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
      %86 = "stablehlo.constant"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
      %87 = "stablehlo.add"(%arg1, %86) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      "stablehlo.return"(%87, %32, %78, %85, %arg6, %arg7, %arg5, %arg9, %arg8) : (tensor<i32>, tensor<i32>, tensor<4x8xui32>, tensor<4x8xui32>, tensor<ui32>, tensor<ui32>, tensor<ui32>, tensor<4xui32>, tensor<4xui32>) -> ()
    }) : (tensor<i32>, tensor<i32>, tensor<4x8xui32>, tensor<4x8xui32>, tensor<ui32>, tensor<ui32>, tensor<ui32>, tensor<4xui32>, tensor<4xui32>) -> (tensor<i32>, tensor<i32>, tensor<4x8xui32>, tensor<4x8xui32>, tensor<ui32>, tensor<ui32>, tensor<ui32>, tensor<4xui32>, tensor<4xui32>)
    %30 = "stablehlo.xor"(%29#2, %29#3) : (tensor<4x8xui32>, tensor<4x8xui32>) -> tensor<4x8xui32>
    "func.return"(%30) : (tensor<4x8xui32>) -> ()
  }) : () -> ()
}) {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} : () -> ()
