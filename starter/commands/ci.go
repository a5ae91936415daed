package commands

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/github"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

const strandedWarning = "this rollout runs on this CI runner, and loses its worker when the job ends: " +
	"end the job with `serin watch`, or use shared workers"

// mayBeStranded reports whether the command may return before its rollout ends, in a CI job whose end takes the worker away.
func mayBeStranded(embedded bool, request spec.Request, how runFlags) bool {
	returnsEarly := how.detach || how.timeout > 0 || request.WithDefaults().Promote == spec.PromoteExternal
	return returnsEarly && !how.dryRun && embedded && os.Getenv("CI") != ""
}

// refuseStrandedRoute is needed because nothing in the cluster would restore the route once the worker is gone.
func refuseStrandedRoute(embedded bool, request spec.Request, how runFlags) error {
	editsRoute := request.WithDefaults().Traffic.Mode.Routed() && !request.Undo
	if !editsRoute || request.Force || !mayBeStranded(embedded, request, how) {
		return nil
	}
	return verdict.New(spec.Refused, spec.CauseUnsafe,
		"the rollout of %s would lose its worker when this CI job ends, and its route would keep sending requests to an unwatched canary: "+
			"leave out --detach, --timeout and --promote external, use shared workers, or give --force and end the job with `serin watch`",
		request.Deployment)
}

// refuseStrandedRoutes does the same for each target of a release.
func refuseStrandedRoutes(embedded bool, release spec.Release, how runFlags) error {
	for _, wave := range release.Waves {
		for _, target := range wave.Targets {
			request, err := release.Request(target)
			if err := cmp.Or(err, refuseStrandedRoute(embedded, request, how)); err != nil {
				return err
			}
		}
	}
	return nil
}

// reportToJob is the PreRun of the commands whose result is a rollout's verdict.
func (p *printer) reportToJob(*cobra.Command, []string) { p.toGitHub = github.Running() }

func (p *printer) concludeJob(status spec.Status) {
	if p.toGitHub {
		p.warnOfJobError(github.Conclude(p.stderr, status))
	}
}

func (p *printer) warnOfJobError(err error) {
	if err != nil {
		p.say("The job's outputs or summary could not be written: %v", err)
	}
}

// jobViewer also sets the GitHub job's outputs, as soon as the rollout has an ID.
type jobViewer struct {
	session.Viewer
	out   *printer
	named bool
}

func (v *jobViewer) Show(status spec.Status) {
	v.Viewer.Show(status)
	if !v.named && status.ID != "" && v.out.toGitHub {
		v.named = true
		v.out.warnOfJobError(github.Name(status))
	}
}
