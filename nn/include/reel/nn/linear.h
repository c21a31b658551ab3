#pragma once

#include "reel/core/ops/rearrange.h"
#include "reel/nn/module.h"

namespace reel::nn {

struct LinearOptions {
  bool bias = true;
};
class Linear : public Module {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  Tensor weight, bias;
};

class Embedding : public Module {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& indices) const;
  Tensor weight;

 private:
  EmbeddingOptions options_;
};

}  // namespace reel::nn
