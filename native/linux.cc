// The Linux calls that the sandbox agent needs and Bun lacks: starting a process with another
// user's groups, reaping any child, pipes and terminals that are read only when asked, and what
// an exact copy of a file takes.
#include <arpa/inet.h>
#include <fcntl.h>
#include <link.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <napi.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

namespace {

using Info = const Napi::CallbackInfo&;

[[noreturn]] void Fail(Napi::Env env, const char* call, int number) {
  auto error = Napi::Error::New(env, std::string(call) + ": " + strerror(number));
  error.Set("errno", Napi::Number::New(env, -number));
  throw error;
}

int Check(Info info, const char* call, long result) {
  if (result < 0) Fail(info.Env(), call, errno);
  return static_cast<int>(result);
}

int Int(Napi::Value value) { return value.As<Napi::Number>().Int32Value(); }
uint32_t Id(Napi::Value value) { return value.As<Napi::Number>().Uint32Value(); }
std::string Text(Napi::Value value) { return value.As<Napi::String>().Utf8Value(); }

template <typename Read>
auto List(Napi::Value value, Read read) {
  auto array = value.As<Napi::Array>();
  std::vector<decltype(read(value))> items;
  for (uint32_t i = 0; i < array.Length(); i++) items.push_back(read(array.Get(i)));
  return items;
}

Napi::Value Pair(Napi::Env env, int first, int second) {
  auto pair = Napi::Array::New(env, 2);
  pair.Set(0u, first);
  pair.Set(1u, second);
  return pair;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct Launch {
  std::string path, cwd;
  std::vector<char*> argv, env;
  std::vector<int> stdio;
  bool terminal = false, switchUser = false, expendable = false;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  const char* volatile failedCall = nullptr;
  volatile int failedWith = 0;
};

// Runs in the parent's memory, so it must not allocate. Returns the call that failed.
const char* BecomeProgram(const Launch& launch) {
  struct sigaction standard = {};
  standard.sa_handler = SIG_DFL;
  for (int number = 1; number < NSIG; number++) sigaction(number, &standard, nullptr);
  if (setsid() < 0) return "setsid";
  if (launch.expendable) {
    // Anyone may raise the score. Where /proc is missing, the process only keeps ours.
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) (void)!write(score, "1000", 4);
  }
  for (size_t fd = 0; fd < launch.stdio.size(); fd++) {
    if (dup2(launch.stdio[fd], fd) < 0) return "dup2";
  }
  if (launch.terminal && ioctl(0, TIOCSCTTY, 0) < 0) return "ioctl";
  if (launch.switchUser) {
    // glibc's wrappers would change every thread of the parent too.
    if (syscall(SYS_setgroups, launch.groups.size(), launch.groups.data()) < 0) return "setgroups";
    if (syscall(SYS_setgid, launch.gid) < 0) return "setgid";
    if (syscall(SYS_setuid, launch.uid) < 0) return "setuid";
  }
  if (chdir(launch.cwd.c_str()) < 0) return "chdir";
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(launch.path.c_str(), launch.argv.data(), launch.env.data());
  return "execve";
}

__attribute__((noinline)) pid_t Start(Launch& launch) {
  pid_t pid = vfork();
  if (pid == 0) {
    launch.failedCall = BecomeProgram(launch);
    launch.failedWith = errno;
    _exit(127);
  }
  return pid;
}

Napi::Value Spawn(Info info) {
  auto options = info[0].As<Napi::Object>();
  auto argv = List(options.Get("argv"), Text);
  auto env = List(options.Get("env"), Text);
  Launch launch;
  launch.path = Text(options.Get("path"));
  launch.cwd = Text(options.Get("cwd"));
  launch.argv = Pointers(argv);
  launch.env = Pointers(env);
  launch.stdio = List(options.Get("stdio"), Int);
  if (launch.stdio.size() < 3) Fail(info.Env(), "spawn", EINVAL);
  launch.terminal = options.Get("terminal").ToBoolean();
  launch.expendable = options.Get("expendable").ToBoolean();
  if (options.Get("user").IsObject()) {
    auto user = options.Get("user").As<Napi::Object>();
    launch.switchUser = true;
    launch.uid = Id(user.Get("uid"));
    launch.gid = Id(user.Get("gid"));
    launch.groups = List(user.Get("groups"), Id);
  }

  // None of our handlers may run in the child while it shares our memory.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_t pid = Start(launch);
  int number = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  if (pid < 0) Fail(info.Env(), "vfork", number);
  if (launch.failedCall) {
    waitpid(pid, nullptr, 0);
    Fail(info.Env(), launch.failedCall, launch.failedWith);
  }
  return Napi::Number::New(info.Env(), pid);
}

Napi::Value Reap(Info info) {
  int status = 0;
  pid_t pid = waitpid(-1, &status, WNOHANG);
  return Pair(info.Env(), pid, status);
}

void AdoptOrphans(Info info) { Check(info, "prctl", prctl(PR_SET_CHILD_SUBREAPER, 1)); }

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

// Those that cannot be read are left out: a file system need not have attributes at all.
Napi::Value ReadAttributes(Info info) {
  constexpr size_t kKernelLimit = 65536;
  auto path = Text(info[0]);
  auto attributes = Napi::Object::New(info.Env());
  if (listxattr(path.c_str(), nullptr, 0) <= 0) return attributes;
  std::vector<char> names(kKernelLimit), value(kKernelLimit);
  ssize_t end = listxattr(path.c_str(), names.data(), names.size());
  for (ssize_t at = 0; at < end; at += strlen(&names[at]) + 1) {
    ssize_t size = getxattr(path.c_str(), &names[at], value.data(), value.size());
    if (size >= 0) attributes.Set(&names[at], Napi::String::New(info.Env(), value.data(), size));
  }
  return attributes;
}

void SetAttribute(Info info) {
  auto name = Text(info[1]), value = Text(info[2]);
  Check(info, "setxattr", fsetxattr(Int(info[0]), name.c_str(), value.data(), value.size(), 0));
}

void RemoveAttribute(Info info) {
  auto name = Text(info[1]);
  Check(info, "removexattr", fremovexattr(Int(info[0]), name.c_str()));
}

// Names and values of any bytes travel as Latin-1 text.
std::string Bytes(Napi::Value value) {
  size_t size = 0;
  NAPI_THROW_IF_FAILED(value.Env(), napi_get_value_string_latin1(value.Env(), value, nullptr, 0, &size), "");
  std::string bytes(size, '\0');
  napi_get_value_string_latin1(value.Env(), value, bytes.data(), size + 1, &size);
  return bytes;
}

Napi::Value Latin1(Napi::Env env, const char* bytes, size_t size) {
  napi_value text;
  NAPI_THROW_IF_FAILED(env, napi_create_string_latin1(env, bytes, size, &text), Napi::Value());
  return {env, text};
}

Napi::Value ListAttributes(Info info) {
  auto result = Napi::Array::New(info.Env());
  auto path = Bytes(info[0]);
  static char names[65536], value[65536];
  // With no size, the kernel allocates nothing, and most files have none.
  ssize_t end = llistxattr(path.c_str(), nullptr, 0);
  if (end == 0 || (end < 0 && errno == ENOTSUP)) return result;
  end = Check(info, "listxattr", llistxattr(path.c_str(), names, sizeof names));
  for (ssize_t at = 0; at < end; at += strlen(&names[at]) + 1) {
    int size = Check(info, "getxattr", lgetxattr(path.c_str(), &names[at], value, sizeof value));
    auto pair = Napi::Array::New(info.Env(), 2);
    pair.Set(0u, Latin1(info.Env(), &names[at], strlen(&names[at])));
    pair.Set(1u, Latin1(info.Env(), value, size));
    result.Set(result.Length(), pair);
  }
  return result;
}

void PutAttribute(Info info) {
  auto path = Bytes(info[0]), name = Bytes(info[1]);
  if (info[2].IsUndefined()) {
    Check(info, "removexattr", lremovexattr(path.c_str(), name.c_str()));
    return;
  }
  auto value = Bytes(info[2]);
  Check(info, "setxattr", lsetxattr(path.c_str(), name.c_str(), value.data(), value.size(), 0));
}

int64_t Long(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }

void SetTimes(Info info) {
  auto accessed = List(info[1], Long), modified = List(info[2], Long);
  if (accessed.size() != 2 || modified.size() != 2) Fail(info.Env(), "utimensat", EINVAL);
  timespec times[] = {{accessed[0], accessed[1]}, {modified[0], modified[1]}};
  Check(info, "utimensat", utimensat(AT_FDCWD, Bytes(info[0]).c_str(), times, AT_SYMLINK_NOFOLLOW));
}

void MakeFifo(Info info) { Check(info, "mkfifo", mkfifo(Bytes(info[0]).c_str(), 0600)); }

Napi::Value NextData(Info info) {
  off_t start = lseek(Int(info[0]), Long(info[1]), SEEK_DATA);
  if (start < 0 && errno == ENXIO) return info.Env().Undefined();
  off_t end = start < 0 ? start : lseek(Int(info[0]), start, SEEK_HOLE);
  if (end < 0) Fail(info.Env(), "lseek", errno);
  auto range = Napi::Array::New(info.Env(), 2);
  range.Set(0u, static_cast<double>(start));
  range.Set(1u, static_cast<double>(end));
  return range;
}

Napi::Value Listener(Napi::Env env, const inet_diag_msg& found) {
  char address[INET6_ADDRSTRLEN] = "";
  inet_ntop(found.idiag_family, found.id.idiag_src, address, sizeof address);
  auto listener = Napi::Object::New(env);
  listener.Set("address", address);
  listener.Set("port", ntohs(found.id.idiag_sport));
  listener.Set("uid", found.idiag_uid);
  listener.Set("inode", found.idiag_inode);
  return listener;
}

// /proc/net/tcp says the same, but walks the node's whole table of connections to say it.
Napi::Value Listeners(Info info) {
  int fd = Check(info, "socket", socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  auto result = Napi::Array::New(info.Env());
  for (uint8_t family : {AF_INET, AF_INET6}) {
    struct {
      nlmsghdr header;
      inet_diag_req_v2 body;
    } request = {};
    request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0};
    request.body.sdiag_family = family;
    request.body.sdiag_protocol = IPPROTO_TCP;
    request.body.idiag_states = 1 << TCP_LISTEN;
    alignas(nlmsghdr) char reply[32768];
    for (bool more = send(fd, &request, sizeof request, 0) > 0; more;) {
      ssize_t size = recv(fd, reply, sizeof reply, 0);
      more = size > 0 || (size < 0 && errno == EINTR);
      for (auto* at = reinterpret_cast<nlmsghdr*>(reply); NLMSG_OK(at, size); at = NLMSG_NEXT(at, size)) {
        more = at->nlmsg_type == SOCK_DIAG_BY_FAMILY;
        if (more) result.Set(result.Length(), Listener(info.Env(), *static_cast<inet_diag_msg*>(NLMSG_DATA(at))));
      }
    }
  }
  close(fd);
  return result;
}

Napi::Value LoadedLibraries(Info info) {
  std::vector<std::string> paths;
  auto collect = [](dl_phdr_info* library, size_t, void* into) {
    static_cast<std::vector<std::string>*>(into)->push_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(collect, &paths);
  auto result = Napi::Array::New(info.Env());
  for (const auto& path : paths) result.Set(result.Length(), path);
  return result;
}

}  // namespace

void ExportLinux(Napi::Env env, Napi::Object exports) {
  auto linuxCalls = Napi::Object::New(env);
  auto add = [&](const char* name, auto call) { linuxCalls.Set(name, Napi::Function::New(env, call)); };
  add("spawn", Spawn);
  add("reap", Reap);
  add("adoptOrphans", AdoptOrphans);
  add("openPipe", OpenPipe);
  add("widenPipe", WidenPipe);
  add("openTerminal", OpenTerminal);
  add("resizeTerminal", ResizeTerminal);
  add("duplicate", Duplicate);
  add("setNonBlocking", SetNonBlocking);
  add("openPoller", OpenPoller);
  add("pollOnce", PollOnce);
  add("stopPolling", StopPolling);
  add("openInotify", OpenInotify);
  add("addWatch", AddWatch);
  add("removeWatch", RemoveWatch);
  add("readAttributes", ReadAttributes);
  add("setAttribute", SetAttribute);
  add("removeAttribute", RemoveAttribute);
  add("listAttributes", ListAttributes);
  add("putAttribute", PutAttribute);
  add("setTimes", SetTimes);
  add("makeFifo", MakeFifo);
  add("nextData", NextData);
  add("listeners", Listeners);
  add("loadedLibraries", LoadedLibraries);
  exports.Set("linux", linuxCalls);
}
