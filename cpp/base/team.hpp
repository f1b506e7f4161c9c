#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/buffer.hpp"

namespace kernfit {

/// The threads used when none are asked for: the process's cores, capped by OMP_NUM_THREADS and by
/// set_thread_limit.
size_t default_threads();
void set_thread_limit(size_t limit);

class Team;

/// Hands out the numbers below a count, each once and in order, to the threads of one run.
class Items {
 public:
  Items(Team& team, size_t count) : team_(team), count_(count) {}
  bool next(size_t& item);

  /// Runs `action` once every earlier item has run its own, so that sums have one order; or, given
  /// `clashes`, every earlier one for which that holds.
  void in_turn(size_t item, const std::function<void()>& action,
               const std::function<bool(size_t)>& clashes = {});

 private:
  Team& team_;
  size_t count_;
  std::atomic<size_t> next_ = 0;
  std::mutex mutex_;
  std::condition_variable turn_taken_;
  /// The first item that has yet to take its turn, and which of the later ones have.
  size_t turn_ = 0;
  std::vector<bool> has_acted_;
};

/// The threads of one call. The thread that made it works too, and is the only one to poll.
///
/// Callers cut work into items by its size alone, so results never depend on the thread count.
class Team {
 public:
  /// `threads` of 0 means the default. `poll` throws to cancel the call.
  explicit Team(size_t threads, void (*poll)() = nullptr) : threads_(threads), poll_(poll) {}

  /// For work within one item of a run: this thread alone, cancelled along with this team.
  Team alone() { return Team(this); }

  /// Runs `work` on each thread until the items are used up. Rethrows the first exception.
  /// `cost` is the whole run's in nanoseconds, roughly: small work stays on this thread.
  void run(size_t count, double cost, const std::function<void(Items&)>& work);

  /// Calls `body(begin, end)` on pieces of [0, count) that are `grain` long.
  template <class Body>
  void for_ranges(size_t count, size_t grain, double cost_each, Body body) {
    if (count <= grain) {
      if (count > 0) body(size_t{0}, count);
      return;
    }
    run(ceil_div(count, grain), real(count) * cost_each, [&](Items& items) {
      for (size_t item = 0; items.next(item);) {
        body(item * grain, std::min(count, (item + 1) * grain));
      }
    });
  }

  /// Throws if the call was cancelled or another thread failed. Long items call it as they go.
  void check();

 private:
  explicit Team(Team* whole) : threads_(1), whole_(whole) {}

  size_t threads_;
  void (*poll_)() = nullptr;
  Team* whole_ = nullptr;
  std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point polled_ = std::chrono::steady_clock::now();
  std::atomic<bool> stopped_ = false;
};

}  // namespace kernfit
