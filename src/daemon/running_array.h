// An array with all that it runs on: the buffer pool, a reactor for each shard, and the codec.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "array/array.h"
#include "base/reactor.h"
#include "daemon/settings.h"

namespace gfraid {

// Its methods block, so they may be called from any thread except a reactor's.
class RunningArray {
 public:
  // `host` must outlive it. For `inherited`, see Platform. Throws std::runtime_error if the array
  // cannot run.
  RunningArray(Assembly assembly, const EngineSettings& settings, Host& host,
               std::function<void(const std::string& reason)> on_gpu_lost = {},
               std::optional<std::span<std::byte>> inherited = {});
  // Stops the array if it still runs.
  ~RunningArray();

  Volume& volume() { return array_->volume(); }
  // The first is the array's home executor.
  std::span<Reactor* const> reactors() const { return reactor_pointers_; }
  // What the next worker inherits. None if the array is read-only.
  const FileDescriptor& buffer_file() const { return pool_->file(); }
  CodecStatus codec_status() const { return codec_->status(); }
  ArrayStatus status();

  // Calls a method of Array on the home executor, and waits: `call(&Array::fail, member, force)`.
  template <class Method, class... Args>
  auto call(Method method, Args... args) {
    using Result = std::invoke_result_t<Method, Array&, Args...>;
    if constexpr (requires(Result result) { result.await_resume(); }) {
      return home().run(std::invoke(method, *array_, std::move(args)...));
    } else {
      return home().run(as_task<Result>(method, std::move(args)...));
    }
  }

  // The range must be within the limits that Volume states.
  Errno read(uint64_t offset, std::span<std::byte> bytes);
  // The first of Volume::extents.
  Extent extent_at(uint64_t offset, uint64_t length);

  Errno flush() { return home().run(volume().flush()); }
  // Writes back the cache and leaves the array clean. No request may be in flight, or follow.
  Errno stop();
  // After stop(). Nothing may follow but destruction.
  void release_members() { array_.reset(); }

 private:
  Reactor& home() { return *reactors_.front(); }

  template <class Result, class Method, class... Args>
  Task<Result> as_task(Method method, Args... args) {
    co_return std::invoke(method, *array_, std::move(args)...);
  }

  // Each needs those above it, and is destroyed before them.
  std::unique_ptr<BufferPool> pool_;
  std::vector<std::unique_ptr<Reactor>> reactors_;
  std::vector<Reactor*> reactor_pointers_;
  std::unique_ptr<Codec> codec_;
  std::unique_ptr<Array> array_;
  bool stopped_ = false;
};

}  // namespace gfraid
