#pragma once

#include <atomic>
#include <memory>
#include <mutex>

namespace kernfit {

/// A value built on first need and kept. If building throws, the next caller tries again.
template <class T>
class Lazy {
 public:
  /// `build` returns a pointer that owns the value.
  template <class Build>
  const T& get(Build build) const {
    if (const T* value = peek()) return *value;
    const std::scoped_lock lock(mutex_);
    if (!owner_) {
      owner_ = build();
      value_.store(owner_.get(), std::memory_order_release);
    }
    return *owner_;
  }

  /// Null until it is built.
  const T* peek() const { return value_.load(std::memory_order_acquire); }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const T> owner_;
  mutable std::atomic<const T*> value_ = nullptr;
};

}  // namespace kernfit
