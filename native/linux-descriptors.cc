// Pipes, terminals and inotify queues, which are read only when asked.
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <thread>

#include "linux.h"

using namespace linux_calls;

namespace {

Napi::Value OpenPipe(Info info) {
  int ends[2];
  Check(info, "pipe", pipe2(ends, O_CLOEXEC));
  return Pair(info.Env(), ends[0], ends[1]);
}

// It may be refused, which costs only speed.
void WidenPipe(Info info) { fcntl(Int(info[0]), F_SETPIPE_SZ, Int(info[1])); }

Napi::Value OpenTerminal(Info info) {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  int master = Check(info, "open /dev/ptmx", posix_openpt(flags));
  char name[64];
  bool named = unlockpt(master) == 0 && ptsname_r(master, name, sizeof name) == 0;
  int slave = named ? open(name, flags) : -1;
  if (slave < 0) {
    int number = errno;
    close(master);
    Fail(info.Env(), "open /dev/pts", number);
  }
  // Or an erase would take one byte of a character.
  termios modes;
  if (tcgetattr(slave, &modes) == 0) {
    modes.c_iflag |= IUTF8;
    tcsetattr(slave, TCSANOW, &modes);
  }
  return Pair(info.Env(), master, slave);
}

void ResizeTerminal(Info info) {
  winsize size = {};
  size.ws_col = Int(info[1]);
  size.ws_row = Int(info[2]);
  Check(info, "ioctl", ioctl(Int(info[0]), TIOCSWINSZ, &size));
}

Napi::Value Duplicate(Info info) {
  int fd = Check(info, "dup", fcntl(Int(info[0]), F_DUPFD_CLOEXEC, 3));
  return Napi::Number::New(info.Env(), fd);
}

void SetNonBlocking(Info info) { Check(info, "fcntl", fcntl(Int(info[0]), F_SETFL, O_NONBLOCK)); }

Napi::Value OpenPoller(Info info) {
  int poller = Check(info, "epoll_create", epoll_create1(EPOLL_CLOEXEC));
  auto notify = Napi::ThreadSafeFunction::New(info.Env(), info[0].As<Napi::Function>(), "poller", 0, 1);
  notify.Unref(info.Env());
  std::thread([poller, notify] {
    for (;;) {
      epoll_event event;
      if (epoll_wait(poller, &event, 1, -1) != 1) continue;
      int fd = event.data.fd;
      auto call = [fd](Napi::Env env, Napi::Function ready) { ready({Napi::Number::New(env, fd)}); };
      if (notify.BlockingCall(call) != napi_ok) return;
    }
  }).detach();
  return Napi::Number::New(info.Env(), poller);
}

void PollOnce(Info info) {
  int poller = Int(info[0]);
  epoll_event event = {};
  event.data.fd = Int(info[1]);
  event.events = EPOLLONESHOT | (info[2].ToBoolean() ? EPOLLOUT : EPOLLIN);
  if (epoll_ctl(poller, EPOLL_CTL_MOD, event.data.fd, &event) == 0) return;
  Check(info, "epoll_ctl", epoll_ctl(poller, EPOLL_CTL_ADD, event.data.fd, &event));
}

void StopPolling(Info info) { epoll_ctl(Int(info[0]), EPOLL_CTL_DEL, Int(info[1]), nullptr); }

Napi::Value OpenInotify(Info info) {
  return Napi::Number::New(info.Env(), Check(info, "inotify_init", inotify_init1(IN_CLOEXEC)));
}

Napi::Value AddWatch(Info info) {
  auto path = Text(info[1]);
  int watch = inotify_add_watch(Int(info[0]), path.c_str(), Id(info[2]));
  return Napi::Number::New(info.Env(), Check(info, "inotify_add_watch", watch));
}

void RemoveWatch(Info info) { inotify_rm_watch(Int(info[0]), Int(info[1])); }

}  // namespace

void ExportDescriptors(Napi::Object calls) {
  Add(calls, "openPipe", OpenPipe);
  Add(calls, "widenPipe", WidenPipe);
  Add(calls, "openTerminal", OpenTerminal);
  Add(calls, "resizeTerminal", ResizeTerminal);
  Add(calls, "duplicate", Duplicate);
  Add(calls, "setNonBlocking", SetNonBlocking);
  Add(calls, "openPoller", OpenPoller);
  Add(calls, "pollOnce", PollOnce);
  Add(calls, "stopPolling", StopPolling);
  Add(calls, "openInotify", OpenInotify);
  Add(calls, "addWatch", AddWatch);
  Add(calls, "removeWatch", RemoveWatch);
}
