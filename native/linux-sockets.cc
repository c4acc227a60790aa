// The listening TCP sockets of this network namespace.
#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "linux.h"

using namespace linux_calls;

namespace {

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

}  // namespace

void ExportSockets(Napi::Object calls) {
  Add(calls, "listeners", Listeners);
}
