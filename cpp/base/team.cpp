#include "base/team.hpp"

#include <cstdlib>
#include <exception>
#include <ranges>
#include <utility>
#include <vector>

#include "base/tuning.hpp"

#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __linux__
#include <sched.h>
#endif

namespace kernfit {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollPeriod = 50ms;
constexpr auto kIdleLife = 200ms;

std::atomic<size_t> thread_limit = 0;

/// Unwinds the threads of a run whose real error is reported by another.
struct Stopped : std::exception {};

struct Job {
  std::function<void()> work;
  size_t wanted;
  size_t active = 0;
};

/// Helper threads that outlive a call by a moment, since starting one can cost milliseconds.
/// A caller never waits for a helper that has not begun.
class Pool {
 public:
  /// Never destroyed, as idle helpers may outlive the program's statics. A forked child, which
  /// inherits none of the threads, starts a new one.
  static Pool& get() {
    static Pool* pool = [] {
#ifndef _WIN32
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
      return new Pool;
    }();
    return *pool;
  }

  void offer(Job& job) {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(&job);
    demand_ += job.wanted;
    try {
      for (; helpers_ < demand_; ++helpers_) std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the work
    }
    offered_.notify_all();
  }

  /// Whether the job's helpers have all left it, after waiting a short while for that.
  bool withdraw(Job& job) {
    std::unique_lock lock(mutex_);
    std::erase(jobs_, &job);
    demand_ -= std::exchange(job.wanted, 0);
    return finished_.wait_for(lock, kPollPeriod, [&] { return job.active == 0; });
  }

 private:
  /// A thread's first exception allocates its thread-local state, and glibc aborts if that fails.
  /// So a helper allocates it at the start, and does no work if memory is already short.
  static bool prepare_to_throw() {
    void* volatile probe = std::malloc(size_t{1} << 20U);
    const bool has_room = probe != nullptr;
    std::free(probe);
    const volatile bool is_ready = has_room && std::uncaught_exceptions() == 0;
    return is_ready;
  }

  void serve() {
    const bool is_ready = prepare_to_throw();
    std::unique_lock lock(mutex_);
    while (is_ready && offered_.wait_for(lock, kIdleLife, [&] { return !jobs_.empty(); })) {
      Job& job = *jobs_.front();
      if (--job.wanted == 0) std::erase(jobs_, &job);
      ++job.active;
      lock.unlock();
      job.work();
      lock.lock();
      --job.active;
      --demand_;
      finished_.notify_all();
    }
    --helpers_;
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
  std::vector<Job*> jobs_;
  size_t helpers_ = 0;
  size_t demand_ = 0;
};

size_t usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

size_t default_threads() {
  size_t threads = usable_cores();
  const char* text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  const size_t from_environment = text == nullptr ? 0 : std::strtoul(text, nullptr, 10);
  for (const size_t cap : {from_environment, thread_limit.load()}) {
    if (cap > 0) threads = std::min(threads, cap);
  }
  return threads;
}

void set_thread_limit(size_t limit) { thread_limit = limit; }

bool Items::next(size_t& item) {
  item = next_++;
  if (item >= count_) return false;
  team_.check();
  return true;
}

void Items::in_turn(size_t item, const std::function<void()>& action,
                    const std::function<bool(size_t)>& clashes) {
  const auto is_due = [&] {
    return std::ranges::none_of(std::views::iota(turn_, item), [&](size_t earlier) {
      return !has_acted_[earlier] && (!clashes || clashes(earlier));
    });
  };
  std::unique_lock lock(mutex_);
  has_acted_.resize(count_);
  while (!turn_taken_.wait_for(lock, kPollPeriod, is_due)) team_.check();
  lock.unlock();
  action();
  lock.lock();
  has_acted_[item] = true;
  while (turn_ < count_ && has_acted_[turn_]) ++turn_;
  turn_taken_.notify_all();
}

void Team::check() {
  if (whole_ != nullptr) return whole_->check();
  if (stopped_.load(std::memory_order_relaxed)) throw Stopped{};
  if (poll_ == nullptr || std::this_thread::get_id() != owner_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - polled_ < kPollPeriod) return;
  polled_ = now;
  poll_();
}

void Team::run(size_t count, double cost, const std::function<void(Items&)>& work) {
  Items items(*this, count);
  auto threads = static_cast<size_t>(std::min(real(count), cost / tuning::kCostPerThread));
  if (threads > 1) threads = std::min(threads, threads_ == 0 ? default_threads() : threads_);
  if (threads <= 1) {
    work(items);
    return;
  }
  std::exception_ptr error;
  const auto guarded = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      if (!stopped_.exchange(true)) error = std::current_exception();
    }
  };
  Job job{.work = [&] { guarded([&] { work(items); }); }, .wanted = threads - 1};
  Pool& pool = Pool::get();
  pool.offer(job);
  job.work();
  while (!pool.withdraw(job)) guarded([&] { check(); });
  if (error) std::rethrow_exception(error);
}

}  // namespace kernfit
