package kube

import (
	"errors"
	"io"
	"net"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/streaming/pkg/httpstream"
)

// errorStreamWait is how long after a forwarded connection's end the kubelet may still say why.
const errorStreamWait = 200 * time.Millisecond

// NoHTTPError is a call that got to a pod, and found the port closed or speaking another protocol.
type NoHTTPError struct{ cause error }

func (e *NoHTTPError) Error() string { return e.cause.Error() }
func (e *NoHTTPError) Unwrap() error { return e.cause }

// A forwardError is a port-forward that could not be opened, or that broke on the way to the pod.
type forwardError struct{ cause error }

func (e *forwardError) Error() string { return "port-forward: " + e.cause.Error() }
func (e *forwardError) Unwrap() error { return e.cause }

// The API server and the kubelet report what happened at the pod's port only as text. This is the one place that matches it.
var podPortError = regexp.MustCompile(
	`connection refused|connection reset|malformed HTTP|EOF|server closed|broken pipe|closed pipe|TLS handshake$|HTTP response to HTTPS`,
)

// classifyProxyError looks only at the API server's own report: the same words in any other error are about the way to the API server.
func classifyProxyError(err error) error {
	status, reported := errors.AsType[*apierrors.StatusError](err)
	if !reported {
		return err
	}
	atPod, reached := strings.CutPrefix(status.ErrStatus.Message, "error trying to reach service: ")
	if reached && podPortError.MatchString(atPod) {
		return &NoHTTPError{err}
	}
	return err
}

// A forwardedConn ends with the kubelet's error, unless that error is about the pod's port.
type forwardedConn struct {
	net.Conn
	// broken gets that error, or nil, before the connection ends.
	broken chan error
}

// newForwardedConn puts a net.Pipe in front of the streams, which have no deadlines. When one end stops, all are closed.
func newForwardedConn(session httpstream.Connection, data, errorStream httpstream.Stream) net.Conn {
	near, far := net.Pipe()
	conn, errorText, dataEnded := forwardedConn{near, make(chan error, 1)}, make(chan string, 1), make(chan struct{})
	go func() {
		_, _ = io.Copy(data, far) // the reader learns of any failure
		_ = session.Close()
	}()
	go func() {
		_, _ = io.Copy(far, data)
		close(dataEnded)
	}()
	go func() {
		if text, _ := io.ReadAll(io.LimitReader(errorStream, maxStatusBytes)); len(text) > 0 {
			errorText <- string(text)
		}
	}()
	go func() {
		conn.broken <- awaitEnd(session, errorText, dataEnded)
		_ = far.Close()
	}()
	return conn
}

func awaitEnd(session httpstream.Connection, errorText <-chan string, dataEnded <-chan struct{}) error {
	var text string
	select {
	case text = <-errorText:
	case <-dataEnded:
		select {
		case text = <-errorText:
		case <-time.After(errorStreamWait):
		}
	}
	if text != "" && podPortError.MatchString(text) {
		return nil
	}
	if text != "" {
		return &forwardError{errors.New(text)}
	}
	select {
	case <-session.CloseChan():
		return &forwardError{errors.New("the connection to the kubelet was lost")}
	default:
		return nil
	}
}

func (c forwardedConn) Read(data []byte) (int, error) {
	count, err := c.Conn.Read(data)
	return count, c.explain(err)
}

func (c forwardedConn) Write(data []byte) (int, error) {
	count, err := c.Conn.Write(data)
	return count, c.explain(err)
}

func (c forwardedConn) explain(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	select {
	case broken := <-c.broken:
		c.broken <- broken // for the other direction
		if broken != nil {
			return broken
		}
	default:
	}
	return err
}
