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

// complaintWait is how long after a forwarded connection's end the kubelet may still say why.
const complaintWait = 200 * time.Millisecond

// NoHTTPError is a call that got to a pod, and found the port closed or speaking another protocol.
type NoHTTPError struct{ cause error }

func (e *NoHTTPError) Error() string { return e.cause.Error() }
func (e *NoHTTPError) Unwrap() error { return e.cause }

// A forwardError is a port-forward that could not be opened, or that broke on the way to the pod.
type forwardError struct{ cause error }

func (e *forwardError) Error() string { return "port-forward: " + e.cause.Error() }
func (e *forwardError) Unwrap() error { return e.cause }

// The API server and the kubelet give what happened at the pod's port only in words. This is the one place that reads them.
var portAnswered = regexp.MustCompile(
	`connection refused|connection reset|malformed HTTP|EOF|server closed|broken pipe|closed pipe|TLS handshake$|HTTP response to HTTPS`,
)

// sortProxyError looks only at the API server's own report: the same words in any other error are about the way to the API server.
func sortProxyError(err error) error {
	status, reported := errors.AsType[*apierrors.StatusError](err)
	if !reported {
		return err
	}
	atPod, reached := strings.CutPrefix(status.ErrStatus.Message, "error trying to reach service: ")
	if reached && portAnswered.MatchString(atPod) {
		return &NoHTTPError{err}
	}
	return err
}

// A forwardedConn ends with the reason that the kubelet gave, if the pod's port was not the reason.
type forwardedConn struct {
	net.Conn
	// broken gets that reason, or nil, before the connection ends.
	broken chan error
}

// newForwardedConn uses a pipe to give the streams a connection's deadlines. Whichever end stops, the others follow.
func newForwardedConn(session httpstream.Connection, data, complaints httpstream.Stream) net.Conn {
	near, far := net.Pipe()
	conn, complaint, dataEnded := forwardedConn{near, make(chan error, 1)}, make(chan string, 1), make(chan struct{})
	go func() {
		_, _ = io.Copy(data, far) // the reader learns of any failure
		_ = session.Close()
	}()
	go func() {
		_, _ = io.Copy(far, data)
		close(dataEnded)
	}()
	go func() {
		if text, _ := io.ReadAll(io.LimitReader(complaints, longestStatus)); len(text) > 0 {
			complaint <- string(text)
		}
	}()
	go func() {
		conn.broken <- awaitEnd(session, complaint, dataEnded)
		_ = far.Close()
	}()
	return conn
}

func awaitEnd(session httpstream.Connection, complaint <-chan string, dataEnded <-chan struct{}) error {
	var text string
	select {
	case text = <-complaint:
	case <-dataEnded:
		select {
		case text = <-complaint:
		case <-time.After(complaintWait):
		}
	}
	if text != "" && portAnswered.MatchString(text) {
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
