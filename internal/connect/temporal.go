package connect

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/serin-rollouts/serin/internal/logs"
	"github.com/serin-rollouts/serin/internal/seal"
)

// Temporal is the flags that choose an external Temporal.
type Temporal struct {
	address, namespace, profile string
	plaintext                   bool
	Flags                       *pflag.FlagSet
}

// NewTemporal defines the flags.
func NewTemporal() *Temporal {
	t := &Temporal{Flags: pflag.NewFlagSet("temporal", pflag.ContinueOnError)}
	t.Flags.StringVar(&t.address, "temporal-address", "", "HOST:PORT of an external Temporal (or TEMPORAL_ADDRESS)")
	t.Flags.StringVar(&t.namespace, "temporal-namespace", "", "Its namespace (or TEMPORAL_NAMESPACE)")
	t.Flags.StringVar(&t.profile, "temporal-profile", "", "A profile in Temporal's own configuration file (or TEMPORAL_PROFILE)")
	t.Flags.BoolVar(&t.plaintext, "plaintext-history", false,
		"Without "+seal.KeyVariable+", let it store env values, arguments and ConfigMaps in clear")
	return t
}

// Options reads the flags, Temporal's variables and its profiles. HostPort is empty if none of them names a server.
func (t *Temporal) Options() (client.Options, error) {
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{ConfigFileProfile: t.profile})
	if err != nil {
		return options, fmt.Errorf("read Temporal's settings: %w", err)
	}
	options.HostPort = cmp.Or(t.address, options.HostPort)
	options.Namespace = cmp.Or(t.namespace, options.Namespace, client.DefaultNamespace)
	codec, err := t.Codec(options.HostPort)
	options.DataConverter = codec.Converter()
	return options, err
}

// Codec is the one for an external Temporal at that address. One on this machine may hold values in clear.
func (t *Temporal) Codec(hostPort string) (seal.Codec, error) {
	keys, err := seal.ParseKeys(os.Getenv(seal.KeyVariable))
	if err != nil {
		return seal.Codec{}, fmt.Errorf("%s: %w", seal.KeyVariable, err)
	}
	return seal.Codec{Keys: keys, AllowClear: t.plaintext || isLoopback(cmp.Or(hostPort, client.DefaultHostPort))}, nil
}

func isLoopback(hostPort string) bool {
	host, _, _ := net.SplitHostPort(hostPort) // an address with no port has no host, and is not loopback
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Dial connects, at Temporal's usual local address if the options name none.
func Dial(ctx context.Context, options client.Options, logger *zap.Logger) (client.Client, error) {
	options.HostPort = cmp.Or(options.HostPort, client.DefaultHostPort)
	if isLoopback(options.HostPort) {
		options.ConnectionOptions.GrpcCompression = &client.GrpcCompressionNone{} // it would only cost time
	}
	options.ConnectionOptions.DialOptions = append(slices.Clip(options.ConnectionOptions.DialOptions),
		grpc.WithChainUnaryInterceptor(awaitSlowHeartbeats))
	options.Logger = logs.ForTemporal(logger)
	connection, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s: %w: check --temporal-address, TEMPORAL_ADDRESS and your Temporal profile",
			options.HostPort, err)
	}
	return connection, nil
}

// awaitSlowHeartbeats replaces the SDK's limit of one second, after which it cancels the activity. On a busy Temporal that restarted
// waits over and over, which made it busier.
func awaitSlowHeartbeats(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	const heartbeatCallTimeout = 6 * time.Second
	if method == workflowservice.WorkflowService_RecordActivityTaskHeartbeat_FullMethodName {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), heartbeatCallTimeout)
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
