package commands

import (
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

func uiCommand(a app) *cobra.Command {
	return &cobra.Command{
		Use:     "ui",
		Short:   "Open the embedded server's web UI",
		Long:    "Print the link to the embedded server's web UI, and on a terminal open it. Whoever has the link can act as you.",
		Example: "  serin ui",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s, err := session.Open(a.clients.kubernetes, a.clients.temporal, true); err == nil && !s.Temporal.Embedded() {
				return invalid("commands here use an external Temporal, which has its own UI: " +
					"unset TEMPORAL_ADDRESS and the profile to see the embedded one")
			}
			return withServer(cmd.Context(), a, func(h home.Home, server serverAddresses) error {
				err := a.out.printf(server, "%s\n", server.UI)
				if file, ok := a.out.stdout.(*os.File); ok && a.out.format == "" && term.IsTerminal(int(file.Fd())) {
					if err := openInBrowser(h, server.UI); err != nil {
						a.out.say("No browser could be opened: %v", err)
					}
				}
				return err
			})
		},
	}
}

func openInBrowser(h home.Home, link string) error {
	link, err := h.RedirectPage(link)
	if err != nil {
		return err
	}
	return browser(link).Start()
}

func browser(url string) *exec.Cmd {
	switch runtime.GOOS {
	case "darwin":
		return exec.Command("open", url)
	case "windows":
		return exec.Command("rundll32", "url.dll,FileProtocolHandler", url)
	default:
		return exec.Command("xdg-open", url)
	}
}
