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
	own, modules := "", map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		own = info.Main.Version
		for _, module := range info.Deps {
			modules[module.Path] = module.Version
		}
	}
	return versions{
		Version: cmp.Or(own, "(devel)"), Go: runtime.Version(), ClientGo: modules["k8s.io/client-go"],
		TemporalServer: modules["go.temporal.io/server"], TemporalSDK: modules["go.temporal.io/sdk"],
	}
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
