// add_module() moves a module to the heap. So one that lies inside the bytes of another was never registered.
#include "membership.h"

#include <cxxabi.h>

#include <cstdlib>
#include <mutex>
#include <thread>

namespace reel::nn {
namespace {

struct Census {
  std::mutex mutex;
  std::map<const Module*, std::thread::id> modules;  ///< by address, each with the thread that made it
};

Census& census() {
  static auto* const all = new Census;  // never destroyed: static modules may outlive it
  return *all;
}

thread_local size_t* size_wanted = nullptr;

/// A virtual destructor tells operator delete the size of the whole object, and ours can decline to destroy it.
size_t size_of(const Module& module) {
  size_t bytes = 0;
  size_wanted = &bytes;
  delete &module;
  size_wanted = nullptr;
  return bytes;
}

bool lies_within(const Module& inner, const Module& outer) {
  const void* const start = dynamic_cast<const void*>(&outer);
  return std::less<const void*>()(&inner, static_cast<const std::byte*>(start) + size_of(outer));
}

[[noreturn]] void fail_unregistered(const Module& member, const Module& owner) {
  fail(
      "{0}: this module is a member of {1} but was never registered, so it would not be trained, saved or moved. "
      "Declare it as `{0}& name = add_module(\"name\", {0}(...));`",
      type_name(member), type_name(owner));
}

}  // namespace

void Module::operator delete(Module* module, std::destroying_delete_t /*tag*/, size_t bytes) {
  if (size_wanted) {
    *size_wanted = bytes;
    return;
  }
  void* const whole = dynamic_cast<void*>(module);
  module->~Module();
  ::operator delete(whole);
}

void enlist(const Module& module) {
  const std::scoped_lock lock(census().mutex);
  census().modules.emplace(&module, std::this_thread::get_id());
}

void delist(const Module& module) {
  const std::scoped_lock lock(census().mutex);
  census().modules.erase(&module);
}

void Module::check_not_a_member() const {
  const std::scoped_lock lock(census().mutex);
  const auto self = census().modules.find(this);
  for (auto other = census().modules.begin(); other != self; ++other)
    if (other->second == self->second && lies_within(*this, *other->first)) fail_unregistered(*this, *other->first);
  known_free_.store(true, std::memory_order_relaxed);
}

void Module::check_members_registered() const {
  const std::scoped_lock lock(census().mutex);
  const auto next = census().modules.upper_bound(this);
  if (next != census().modules.end() && lies_within(*next->first, *this)) fail_unregistered(*next->first, *this);
}

std::string type_name(const Module& module) {
  const char* const mangled = typeid(module).name();
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  std::string name = text ? text.get() : mangled;
  if (name.ends_with('>')) name.erase(name.find('<'));
  const size_t scope = name.rfind("::");
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

}  // namespace reel::nn
