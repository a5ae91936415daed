package embedded

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/rpc/encryption"
	"go.temporal.io/server/temporal"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/serin-rollouts/serin/internal/home"
)

const clusterName = "active"

var loopback = netip.MustParseAddr("127.0.0.1")

// addresses are all that the process listens on.
type addresses struct{ frontend, ui, history, matching, worker netip.AddrPort }

// freeAddresses prefers the last server's frontend, so that a shell's settings keep working. The UI never does that:
// whoever had its port meanwhile may have left a service worker in the browser.
// A port must be known to be free, because Temporal ends the process over one that is taken.
func freeAddresses(previous home.Server) (found addresses, err error) {
	found.frontend, _ = netip.ParseAddrPort(previous.Temporal) // else port 0, which is any
	for _, address := range []*netip.AddrPort{&found.frontend, &found.ui, &found.history, &found.matching, &found.worker} {
		listener, listenErr := listen(address.Port())
		if listenErr != nil {
			listener, listenErr = listen(0)
		}
		if listenErr != nil {
			return found, fmt.Errorf("find a free port: %w", listenErr)
		}
		defer func() { err = errors.Join(err, listener.Close()) }() // held until all are chosen, so that they differ
		*address = netip.AddrPortFrom(loopback, listener.Addr().(*net.TCPAddr).AddrPort().Port())
	}
	return found, nil
}

func listen(port uint16) (*net.TCPListener, error) {
	return net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, port)))
}

func newTemporal(database *config.SQL, at addresses, tlsConfig *tls.Config, onCall grpc.UnaryServerInterceptor,
	logger *zap.Logger) (temporal.Server, error) {
	const store = "sqlite"
	settings := &config.Config{
		Global: config.Global{Membership: config.Membership{BroadcastAddress: loopback.String()}},
		Persistence: config.Persistence{
			DefaultStore: store, VisibilityStore: store, NumHistoryShards: 1, DataStores: map[string]config.DataStore{store: {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: at.frontend.String()},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: at.frontend.String()},
		Services:            map[string]config.Service{},
	}
	hosts := map[primitives.ServiceName]static.Hosts{}
	for name, address := range map[primitives.ServiceName]netip.AddrPort{
		primitives.FrontendService: at.frontend, primitives.HistoryService: at.history,
		primitives.MatchingService: at.matching, primitives.WorkerService: at.worker,
	} {
		settings.Services[string(name)] = config.Service{RPC: config.RPC{GRPCPort: int(address.Port()), BindOnIP: loopback.String()}}
		hosts[name] = static.SingleLocalHost(address.String())
	}
	return temporal.NewServer(
		temporal.WithConfig(settings),
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithStaticHosts(hosts),
		temporal.WithTLSConfigFactory(mutualTLS{tlsConfig}),
		temporal.WithLogger(log.NewZapLogger(logger.WithOptions(zap.IncreaseLevel(zap.ErrorLevel)))),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
		temporal.WithChainedFrontendGrpcInterceptors(onCall),
		temporal.WithDynamicConfigClient(dynamicconfig.StaticClient{
			dynamicconfig.EnableServerVersionCheck.Key(): false, // it would call Temporal's makers
			// One worker's few pollers would be spread thin over more partitions.
			dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():           1,
			dynamicconfig.MatchingNumTaskqueueWritePartitions.Key():          1,
			dynamicconfig.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 100,
			dynamicconfig.ForceSearchAttributesCacheRefreshOnRead.Key():      true,
			dynamicconfig.TimerProcessorMaxTimeShift.Key():                   200 * time.Millisecond,
		}),
	)
}

// mutualTLS secures all four services. The frontend's authorizer would leave the other three open.
type mutualTLS struct{ *tls.Config }

func (e mutualTLS) GetInternodeServerConfig() (*tls.Config, error) { return e.Clone(), nil }
func (e mutualTLS) GetInternodeClientConfig() (*tls.Config, error) { return e.Clone(), nil }
func (e mutualTLS) GetFrontendServerConfig() (*tls.Config, error)  { return e.Clone(), nil }
func (e mutualTLS) GetFrontendClientConfig() (*tls.Config, error)  { return e.Clone(), nil }

func (e mutualTLS) GetRemoteClusterClientConfig(string) (*tls.Config, error) { return e.Clone(), nil }

func (mutualTLS) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, _ error) {
	return nil, nil, nil
}
