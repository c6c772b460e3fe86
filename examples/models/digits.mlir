// A small classifier of 28x28 images: a convolution, ReLU, pooling and a linear layer.
#all = affine_map<(n, c, h, w) -> (n, c, h, w)>

func.func @main(%image: tensor<1x1x28x28xf32>) -> tensor<1x10xf32> {
  %filters = arith.constant dense_resource<conv.weight> : tensor<8x1x5x5xf32>
  %matrix = arith.constant dense_resource<linear.weight> : tensor<1152x10xf32>
  %bias = arith.constant dense_resource<linear.bias> : tensor<1x10xf32>
  %zero = arith.constant 0.0 : f32

  %wide = tensor.empty() : tensor<1x8x24x24xf32>
  %wide_zeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<1x8x24x24xf32>) -> tensor<1x8x24x24xf32>
  %features = linalg.conv_2d_nchw_fchw
      ins(%image, %filters : tensor<1x1x28x28xf32>, tensor<8x1x5x5xf32>)
      outs(%wide_zeros : tensor<1x8x24x24xf32>) -> tensor<1x8x24x24xf32>
  %active = linalg.generic
      {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%features : tensor<1x8x24x24xf32>) outs(%wide : tensor<1x8x24x24xf32>) {
  ^bb0(%x: f32, %unused: f32):
    %y = arith.maximumf %x, %zero : f32
    linalg.yield %y : f32
  } -> tensor<1x8x24x24xf32>

  %window = tensor.empty() : tensor<2x2xf32>
  %narrow = tensor.empty() : tensor<1x8x12x12xf32>
  %narrow_zeros = linalg.fill ins(%zero : f32) outs(%narrow : tensor<1x8x12x12xf32>) -> tensor<1x8x12x12xf32>
  %pooled = linalg.pooling_nchw_max {strides = dense<2> : vector<2xi64>}
      ins(%active, %window : tensor<1x8x24x24xf32>, tensor<2x2xf32>)
      outs(%narrow_zeros : tensor<1x8x12x12xf32>) -> tensor<1x8x12x12xf32>

  %flat = tensor.collapse_shape %pooled [[0], [1, 2, 3]] : tensor<1x8x12x12xf32> into tensor<1x1152xf32>
  %scores = linalg.matmul ins(%flat, %matrix : tensor<1x1152xf32>, tensor<1152x10xf32>)
      outs(%bias : tensor<1x10xf32>) -> tensor<1x10xf32>
  return %scores : tensor<1x10xf32>
}
