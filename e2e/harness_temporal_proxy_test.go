package e2e

import (
	"context"
	"net"
	"path"
	"sync"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/serin-rollouts/serin/internal/home"
)

// temporalProxy stands between serin and a real Temporal, to count its calls.
type temporalProxy struct {
	// env makes a command or a worker call it.
	env   []string
	mu    sync.Mutex
	calls map[string]int
}

func (s *shop) proxyTemporal(temporal client.Client) *temporalProxy {
	s.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	tap := &temporalProxy{
		env: []string{"TEMPORAL_ADDRESS=" + listener.Addr().String(), "TEMPORAL_NAMESPACE=" + home.TemporalNamespace}, calls: map[string]int{},
	}
	service, err := proxy.NewWorkflowServiceProxyServer(proxy.WorkflowServiceProxyOptions{Client: temporal.WorkflowService()})
	require.NoError(s, err)
	server := grpc.NewServer(grpc.UnaryInterceptor(tap.note))
	workflowservice.RegisterWorkflowServiceServer(server, service)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	s.Cleanup(server.Stop)
	return tap
}

func (p *temporalProxy) note(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	p.mu.Lock()
	p.calls[path.Base(info.FullMethod)]++
	p.mu.Unlock()
	answer, err := handler(ctx, request)
	return answer, serviceerror.ToStatus(err).Err()
}

// count is of the calls of one method, or of all if that is empty.
func (p *temporalProxy) count(method string) (sum float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, calls := range p.calls {
		if method == "" || name == method {
			sum += float64(calls)
		}
	}
	return sum
}
