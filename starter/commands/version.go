package commands

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type versions struct {
	Version        string `json:"version"`
	Go             string `json:"go"`
	TemporalServer string `json:"temporalServer,omitempty"`
	TemporalSDK    string `json:"temporalSDK"`
	ClientGo       string `json:"clientGo"`
}

func builtVersions() versions {
	built := versions{Version: "(devel)", Go: runtime.Version()}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return built
	}
	built.Version = cmp.Or(info.Main.Version, built.Version)
	for _, module := range info.Deps {
		switch module.Path {
		case "go.temporal.io/server":
			built.TemporalServer = module.Version
		case "go.temporal.io/sdk":
			built.TemporalSDK = module.Version
		case "k8s.io/client-go":
			built.ClientGo = module.Version
		}
	}
	return built
}

func versionCommand(out *printer) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of Serin and what it is built on",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			built := builtVersions()
			return out.printf(built, "serin %s (%s, Temporal server %s, Temporal SDK %s, client-go %s)\n",
				built.Version, built.Go, cmp.Or(built.TemporalServer, "not embedded"), built.TemporalSDK, built.ClientGo)
		},
	}
}
