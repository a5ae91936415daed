package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// dialTemporal starts the home's server if need be, and reaches it as the temporal CLI would.
func (s *shop) dialTemporal() client.Client {
	s.Helper()
	s.serin("server", "env").exits(0)
	temporal, err := dialHome(s.Context(), s.home)
	require.NoError(s, err)
	s.Cleanup(temporal.Close)
	return temporal
}

func dialHome(ctx context.Context, dir string) (client.Client, error) {
	secured, err := home.Home(dir).TLS()
	if err != nil {
		return nil, err
	}
	return connect.Dial(ctx, client.Options{
		HostPort: home.Home(dir).LastServer().Temporal, Namespace: home.TemporalNamespace,
		ConnectionOptions: client.ConnectionOptions{TLS: secured},
	}, zap.NewNop())
}

// temporalEnv makes the home's server an external Temporal to those who have another home.
func (s *shop) temporalEnv() []string {
	s.Helper()
	return strings.Fields(strings.NewReplacer("export ", "", "'", "").Replace(s.serin("server", "env").exits(0).stdout.String()))
}

func (s *shop) workflowID() string {
	return protocol.WorkflowID(kube.Address(cluster.Config), s.namespace, s.manifest.Name)
}

func history(t testing.TB, temporal client.Client, workflowID, runID string) *historypb.History {
	t.Helper()
	all, err := readHistory(t.Context(), temporal, workflowID, runID)
	require.NoError(t, err)
	return all
}

func readHistory(ctx context.Context, temporal client.Client, workflowID, runID string) (*historypb.History, error) {
	var all historypb.History
	for events := temporal.GetWorkflowHistory(ctx, workflowID, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		all.Events = append(all.Events, event)
	}
	return &all, nil
}

// killServer is SIGKILL to the server that the test's own commands have started.
func (s *shop) killServer() {
	server, err := home.Home(s.home).Running()
	if !assert.NoError(s, err) || !assert.NotEqual(s, sharedHome(), s.home) || !assert.NotNil(s, server) {
		return
	}
	process, err := os.FindProcess(server.PID)
	if assert.NoError(s, err) {
		assert.NoError(s, process.Kill())
	}
}

func eventTime(t *testing.T, status spec.Status, text string) time.Time {
	t.Helper()
	i := slices.IndexFunc(status.Events, func(event spec.Event) bool { return strings.Contains(event.Text, text) })
	require.GreaterOrEqual(t, i, 0, "no event says %s", text)
	return status.Events[i].Time
}

// relay passes connections on, unless it is cut.
type relay struct {
	net.Listener
	mu   sync.Mutex
	down bool
	open []net.Conn
}

func (s *shop) cuttable(address string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	r := &relay{Listener: listener}
	s.Cleanup(func() {
		assert.NoError(s, listener.Close())
		r.cut(true)
	})
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end may go at any time
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", address)
			r.mu.Lock()
			r.open = append(r.open, near)
			if err == nil {
				r.open = append(r.open, far)
				go pipe(far, near)
				go pipe(near, far)
			}
			down := r.down
			r.mu.Unlock()
			if down || err != nil {
				_ = near.Close()
			}
		}
	}()
	return r
}

func (r *relay) cut(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
	for _, connection := range r.open {
		_ = connection.Close() // it may be closed already
	}
	r.open = nil
}

// histories returns the text of every event of the namespace's rollouts.
func (s *shop) histories(temporal client.Client) (text string) {
	s.Helper()
	found, err := temporal.ListWorkflow(s.Context(),
		&workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("SerinNamespace = %q", s.namespace)})
	require.NoError(s, err)
	require.NotEmpty(s, found.GetExecutions())
	for _, run := range found.GetExecutions() {
		text += history(s.TB, temporal, run.GetExecution().GetWorkflowId(), run.GetExecution().GetRunId()).String()
	}
	return text
}

func (s *shop) startWorker(flags ...string) *command {
	s.Helper()
	return s.startProgram("worker", append(flags, "--cluster", "eu")...).awaitOutput("Serving a cluster")
}
