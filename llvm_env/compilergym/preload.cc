// Preloaded into CompilerGym's service, to mend what cannot be set from outside. The commands that
// the service starts inherit it.

#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace {

void maskChildSignal(int how) {
  sigset_t deaths;
  sigemptyset(&deaths);
  sigaddset(&deaths, SIGCHLD);
  pthread_sigmask(how, &deaths, nullptr);
}

// The service waits for a command's SIGCHLD without blocking it first. On a busy machine a quick
// command ends before the wait begins, and the service would then sit out its whole time limit.
[[gnu::constructor]] void keepChildSignalsPending() {
  if (std::strcmp(program_invocation_short_name, "compiler_gym-llvm-service")) return;
  maskChildSignal(SIG_BLOCK);
  pthread_atfork(nullptr, nullptr, [] { maskChildSignal(SIG_UNBLOCK); });
}

}  // namespace

// The service asks to listen on every interface, has no authentication, and runs any build command
// that it is sent. This keeps it on loopback.
extern "C" int bind(int socket, const sockaddr* address, socklen_t length) noexcept {
  const in_addr_t loopback = htonl(INADDR_LOOPBACK);
  sockaddr_in v4;
  sockaddr_in6 v6;
  const void* chosen = address;
  if (length == sizeof v4 && address->sa_family == AF_INET) {
    std::memcpy(&v4, address, sizeof v4);
    if (v4.sin_addr.s_addr == htonl(INADDR_ANY)) v4.sin_addr.s_addr = loopback;
    chosen = &v4;
  } else if (length == sizeof v6 && address->sa_family == AF_INET6) {
    std::memcpy(&v6, address, sizeof v6);
    if (IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr)) {
      // ::ffff:127.0.0.1, since containers often have IPv6 sockets but no ::1.
      v6.sin6_addr.s6_addr16[5] = 0xffff;
      v6.sin6_addr.s6_addr32[3] = loopback;
    }
    chosen = &v6;
  }
  return static_cast<int>(syscall(SYS_bind, socket, chosen, length));
}
