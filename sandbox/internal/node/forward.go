package node

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/serin-rollouts/serin/sandbox/internal/tunnel"
)

func (k *Kubelet) servePortForward(p *pod, w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return // it has answered
	}
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, accepted <-chan struct{}) error {
		port, err := strconv.ParseUint(stream.Headers().Get(corev1.PortHeader), 10, 16)
		if err == nil && stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
			go func() {
				<-accepted
				forward(stream, k.Listener(netip.AddrPortFrom(p.ip, uint16(port))))
			}()
		}
		return err
	})
	if session != nil {
		<-session.CloseChan()
	}
}

// forward ends the stream at once if nothing listens. Copies end in errors whenever one side leaves.
func forward(stream httpstream.Stream, listener http.Handler) {
	defer func() { _ = stream.Close() }()
	if listener == nil {
		return
	}
	near, far := net.Pipe()
	go tunnel.Serve(far, listener)
	go func() {
		_, _ = io.Copy(near, stream)
		_ = near.Close()
	}()
	_, _ = io.Copy(stream, near)
}
