// Turns functions-inl.h into kernels that a back end can put in a table. No include guard; needs reads.h.

/// Part 0 of a function is its value, and part 1 + i the gradient of operand i.
template <class Function, int part>
struct Part {
  using Reads = ::reel::backend::reads::Reads;

  template <class V>
  REEL_HOST_DEVICE static constexpr V derivative(const V& g, const At<V>& at) {
    if constexpr (part == 1) return Function::da(g, at);
    if constexpr (part == 2) return Function::db(g, at);
    if constexpr (part == 3) return Function::dc(g, at);
  }

  static constexpr bool defined =
      part <= Function::arity && (part == 0 || (part == 1 && requires(At<Reads> at) { Function::da(at.a, at); }) ||
                                  (part == 2 && requires(At<Reads> at) { Function::db(at.a, at); }) ||
                                  (part == 3 && requires(At<Reads> at) { Function::dc(at.a, at); }));

  static constexpr Reads reads = [] {
    if constexpr (defined && part > 0)
      return derivative(Reads::only(Reads::g), At<Reads>{Reads::only(Reads::a), Reads::only(Reads::b),
                                                         Reads::only(Reads::c), Reads::only(Reads::y)});
    return Reads();
  }();
  static constexpr unsigned read_values = reads.values;

  /// A gradient that is g itself, or 0, needs no kernel.
  static constexpr bool has_kernel = defined && (part == 0 || (reads.computes && read_values != 0));
  static constexpr bool integers = part == 0 && Function::integers;
  /// A value takes the operands. A gradient takes those of g, a, b, c and y that it reads, in that order.
  static constexpr int arity = part == 0 ? Function::arity : std::popcount(read_values);

  template <unsigned value>
  static constexpr int position = (read_values & value) != 0 ? std::popcount(read_values & (value - 1)) : 0;

  template <class V>
  REEL_HOST_DEVICE static V evaluate(const V* in) {
    if constexpr (part > 0)
      return derivative(
          in[0], At<V>{in[position<Reads::a>], in[position<Reads::b>], in[position<Reads::c>], in[position<Reads::y>]});
    else if constexpr (arity == 1)
      return Function::value(in[0]);
    else if constexpr (arity == 2)
      return Function::value(in[0], in[1]);
    else
      return Function::value(in[0], in[1], in[2]);
  }
};

/// table[function][part] is &Kernel<Part, T>::run, or null where there is none for the compute type T.
template <class Pointer, template <class, class> class Kernel, class T, class... Function>
constexpr auto function_table(FunctionList<Function...> /*list*/) {
  auto entry = []<class P>(P /*part*/) -> Pointer {
    if constexpr (P::has_kernel && (P::integers || std::is_floating_point_v<T>))
      return &Kernel<P, T>::run;
    else
      return nullptr;
  };
  return std::array{std::array{entry(Part<Function, 0>{}), entry(Part<Function, 1>{}), entry(Part<Function, 2>{}),
                               entry(Part<Function, 3>{})}...};
}
