// CAF's virtual serializer classes over libcomm's format: numbers bit for bit, and lengths and nesting checked.
#include <caf/deserializer.hpp>
#include <caf/scoped_execution_unit.hpp>
#include <caf/serializer.hpp>

#include "actors/caf/proxy_lender.hpp"
#include "actors/caf/tagged_values.hpp"
#include "actors/caf/v0_17/unchecked_types.hpp"

namespace comm::detail::compat {
namespace {

/// `Derived::code` handles every builtin type, in either direction.
template <class Derived, class Base>
class builtin_coder : public Base {
public:
  using Base::Base;

  caf::error end_sequence() override { return {}; }
  caf::error end_object() override { return {}; }

protected:
  caf::error apply_impl(std::int8_t& x) override { return code(x); }
  caf::error apply_impl(std::uint8_t& x) override { return code(x); }
  caf::error apply_impl(std::int16_t& x) override { return code(x); }
  caf::error apply_impl(std::uint16_t& x) override { return code(x); }
  caf::error apply_impl(std::int32_t& x) override { return code(x); }
  caf::error apply_impl(std::uint32_t& x) override { return code(x); }
  caf::error apply_impl(std::int64_t& x) override { return code(x); }
  caf::error apply_impl(std::uint64_t& x) override { return code(x); }
  caf::error apply_impl(float& x) override { return code(x); }
  caf::error apply_impl(double& x) override { return code(x); }
  caf::error apply_impl(long double& x) override { return code(x); }
  caf::error apply_impl(std::string& x) override { return code(x); }
  caf::error apply_impl(std::u16string& x) override { return code(x); }
  caf::error apply_impl(std::u32string& x) override { return code(x); }

  template <class T>
  caf::error code(T& x) {
    static_cast<Derived*>(this)->transfer(x);
    return {};
  }
  caf::error code_header(std::uint16_t& number, std::string& name) {
    code(number);
    return number == 0 ? code(name) : caf::error{};
  }
};

class sink final : public builtin_coder<sink, caf::serializer> {
public:
  sink(compat::context* unit, encoder& out, tagging tags) : builtin_coder{unit}, out_{out}, values_{out, tags} {}

  template <class T>
  void transfer(T& x) {
    values_.put(x);
  }
  caf::error begin_object(std::uint16_t& number, std::string& name) override { return code_header(number, name); }
  caf::error begin_sequence(std::size_t& count) override { return code(count); }
  caf::error apply_raw(std::size_t size, void* data) override {
    out_.out.put_raw({static_cast<const std::byte*>(data), size});
    return {};
  }

private:
  encoder& out_;
  tagged_writer values_;
};

class source final : public builtin_coder<source, caf::deserializer> {
public:
  source(compat::context* unit, decoder& in, tagging tags, std::string_view type)
      : builtin_coder{unit}, in_{in}, values_{in, tags, type} {}

  template <class T>
  void transfer(T& x) {
    values_.get(x);
  }
  caf::error begin_object(std::uint16_t& number, std::string& name) override {
    check_stack();
    code_header(number, name);
    // The name of a message lists its types, each behind a plus.
    for (std::size_t plus = name.find('+'); plus != std::string::npos; plus = name.find('+', plus + 1))
      if (const auto type = name.substr(plus + 1, name.find('+', plus + 1) - plus - 1); is_unchecked(type))
        throw error{errc::unknown_type,
                    "the type " + type + " does not cross between ranks in a type that only CAF knows"};
    return {};
  }
  caf::error begin_sequence(std::size_t& count) override {
    check_stack();
    transfer(count);
    // A vector of bools has eight to the byte.
    if (count / 8 > in_.in.rest().size()) codec::damaged("has more elements than bytes");
    return {};
  }
  caf::error apply_raw(std::size_t size, void* data) override {
    const auto raw = in_.in.get_raw(size);
    if (!in_.in.ok()) codec::damaged("is cut short");
    copy_bytes(static_cast<std::byte*>(data), raw.data(), size);
    return {};
  }

private:
  /// CAF does not end all that it begins, so the depth is measured on the stack.
  void check_stack() const {
    constexpr std::ptrdiff_t most_stack = 256 << 10;
    if (std::abs(stack_base_ - static_cast<const char*>(__builtin_frame_address(0))) > most_stack)
      codec::damaged("is nested too deeply");
  }

  decoder& in_;
  tagged_reader values_;
  const char* stack_base_ = static_cast<const char*>(__builtin_frame_address(0));
};

}  // namespace

void with_serializer(encoder& out, tagging tags, const std::function<caf::error(caf::serializer&)>& save) {
  caf::scoped_execution_unit unit{&out.context.types().system()};
  sink target{&unit, out, tags};
  check(save(target));
}

void with_deserializer(decoder& in, tagging tags, std::string_view type,
                       const std::function<caf::error(caf::deserializer&)>& load) {
  auto& system = in.context.types().system();
  proxy_lender lender{in.context};
  caf::proxy_registry proxies{system, lender};
  caf::scoped_execution_unit unit{&system};
  unit.proxy_registry_ptr(&proxies);
  source from{&unit, in, tags, type};
  check(load(from));
}

}  // namespace comm::detail::compat
