// Starting a process with another user's groups, reaping any child, and what this process has loaded.
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux.h"

using namespace linux_calls;

namespace {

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

void ExportProcesses(Napi::Object calls) {
  Add(calls, "spawn", Spawn);
  Add(calls, "reap", Reap);
  Add(calls, "adoptOrphans", AdoptOrphans);
  Add(calls, "loadedLibraries", LoadedLibraries);
}
