// Package tunnel is the API server's only way to pods, the kubelet and aggregated APIs. It speaks HTTP CONNECT
// and answers with handlers in this process, so that no made-up address is ever dialled.
package tunnel

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
)

// Tunnel is the CONNECT proxy. Its connections end when the API server closes them.
type Tunnel struct {
	// Certificate is shown by the Secure handlers. The API server does not verify it.
	Certificate tls.Certificate
	// Secure has the handlers that are served over TLS, by host:port.
	Secure map[string]http.Handler
	// Pods returns what listens at a pod's address, or nil.
	Pods func(netip.AddrPort) http.Handler
}

func (t *Tunnel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "only CONNECT is supported", http.StatusMethodNotAllowed)
		return
	}
	target := r.URL.Host // the API server's Host header is always 127.0.0.1
	if handler := t.Secure[target]; handler != nil {
		config := &tls.Config{Certificates: []tls.Certificate{t.Certificate}}
		accept(w, func(conn net.Conn) { Serve(tls.Server(conn, config), handler) })
		return
	}
	switch address, err := netip.ParseAddrPort(target); {
	case err == nil && address.Addr().IsLoopback():
		relay(r.Context(), w, address)
	case err == nil && t.Pods(address) != nil:
		accept(w, func(conn net.Conn) { Serve(conn, t.pod(address)) })
	default:
		answer(w, "502 connection refused", func(net.Conn) {}) // the API server quotes only the status line
	}
}

// pod looks the pod up for each request, since a kept-alive connection must not outlive its container.
func (t *Tunnel) pod(address netip.AddrPort) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		handler := t.Pods(address)
		if handler == nil {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}
}

// accept confirms the CONNECT, and lends the connection to use.
func accept(w http.ResponseWriter, use func(net.Conn)) { answer(w, "200 OK", use) }

func answer(w http.ResponseWriter, status string, use func(net.Conn)) {
	// The API server sends nothing before it has the answer, so the buffer is empty.
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer closeQuietly(conn)
	if _, err := io.WriteString(conn, "HTTP/1.1 "+status+"\r\n\r\n"); err == nil {
		use(conn)
	}
}

// relay connects to a real listener on loopback, such as a test's admission webhook.
func relay(ctx context.Context, w http.ResponseWriter, address netip.AddrPort) {
	backend, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer closeQuietly(backend)
	accept(w, func(conn net.Conn) {
		go pipe(backend, conn)
		pipe(conn, backend)
	})
}

func pipe(to, from net.Conn) {
	_, _ = io.Copy(to, from) // however it ends, closing tells the other side
	closeQuietly(to)
}

// closeQuietly closes a connection that has nothing left to deliver, and may be closed already.
func closeQuietly(conn net.Conn) { _ = conn.Close() }

// Serve speaks HTTP on one connection until it is closed.
func Serve(conn net.Conn, handler http.Handler) {
	listener := &oneConnection{conn: conn, done: make(chan struct{})}
	server := &http.Server{
		Handler:  handler,
		ErrorLog: log.New(io.Discard, "", 0), // handshakes that the API server abandons are normal
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(listener.done)
			}
		},
	}
	_ = server.Serve(listener) // always net.ErrClosed
}

// oneConnection is a listener that yields a single connection, and fails once that is done.
type oneConnection struct {
	conn  net.Conn
	done  chan struct{}
	taken bool
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.taken {
		<-l.done
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }

func (l *oneConnection) Close() error { return nil }
