#include "splicer.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>

namespace {

constexpr int kPipeBytes = 256 << 10;
constexpr uint64_t kStepBytes = 1 << 20;

// Bun reads even a paused socket once it has failed, so what we read from then on may follow a gap.
bool HasFailed(int fd) {
  pollfd state{fd, 0, 0};
  return poll(&state, 1, 0) != 0;
}

ssize_t Splice(int from, int to, uint64_t size) {
  return splice(from, nullptr, to, nullptr, size, SPLICE_F_NONBLOCK | SPLICE_F_MOVE);
}

}  // namespace

void Splicer::Serve(std::function<void(int64_t)> onStop) {
  thread_ = std::thread([this, onStop] {
    pthread_setname_np(pthread_self(), "splicer");
    while (AwaitWork()) onStop(Run());
  });
}

bool Splicer::Start(int from, int to, uint64_t limit) {
  if (!OpenPipe() || !from_.Reset(fcntl(from, F_DUPFD_CLOEXEC, 0))) return false;
  if (!to_.Reset(fcntl(to, F_DUPFD_CLOEXEC, 0))) return from_.Reset();
  limit_ = limit;
  isCancelled_ = false;
  {
    const std::lock_guard lock(mutex_);
    hasWork_ = true;
  }
  wake_.notify_one();
  return true;
}

void Splicer::End() {
  {
    const std::lock_guard lock(mutex_);
    isOver_ = isCancelled_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool Splicer::AwaitWork() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return hasWork_ || isOver_; });
  hasWork_ = false;
  return !isOver_;
}

bool Splicer::OpenPipe() {
  int ends[2];
  if (pipeIn_ >= 0) return true;
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return false;
  pipeOut_.Reset(ends[0]);
  pipeIn_.Reset(ends[1]);
  if (fcntl(pipeIn_, F_SETPIPE_SZ, kPipeBytes) < 0) ClosePipe();
  return pipeIn_ >= 0;
}

void Splicer::ClosePipe() {
  pipeIn_.Reset();
  pipeOut_.Reset();
}

bool Splicer::IsReady(int fd, short events) const {
  pollfd wanted{fd, events, 0};
  return poll(&wanted, 1, lullMs_) > 0;
}

int64_t Splicer::Run() {
  int64_t moved = 0;
  while (moved >= 0 && uint64_t(moved) < limit_ && IsReady(from_, POLLIN) && !isCancelled_) {
    const ssize_t size = Splice(from_, pipeIn_, std::min(limit_ - moved, kStepBytes));
    if (size <= 0) break;
    moved = !HasFailed(from_) && Drain(size) ? moved + size : -1;
  }
  // What is left in the pipe must not reach the next connection.
  if (moved < 0) ClosePipe();
  from_.Reset();
  to_.Reset();
  return moved;
}

bool Splicer::Drain(size_t size) {
  while (size > 0 && !isCancelled_) {
    const ssize_t written = Splice(pipeOut_, to_, size);
    if (written > 0) size -= written;
    else if (written < 0 && errno == EAGAIN) IsReady(to_, POLLOUT);
    else break;
  }
  return size == 0;
}
