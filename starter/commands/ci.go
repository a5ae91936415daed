package commands

import (
	"cmp"
	"os"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/github"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

// caller is for the rollout's story. Nothing checks it.
func caller() string {
	name := "a user of serin"
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return cmp.Or(os.Getenv("GITHUB_TRIGGERING_ACTOR"), os.Getenv("GITLAB_USER_LOGIN"), name)
}

// refuseStrandedRoute is for a worker that is about to vanish with its CI job. Nothing in the cluster would take a route's edit back.
func refuseStrandedRoute(embedded bool, request spec.Request, how runFlags) error {
	editsRoute := request.WithDefaults().Traffic.Mode.Routed() && !request.Undo && !how.dryRun
	vanishes := embedded && os.Getenv("CI") != "" && (how.detach || how.timeout > 0)
	if !editsRoute || !vanishes || request.Force {
		return nil
	}
	return verdict.New(spec.Refused, spec.CauseUnsafe,
		"the rollout of %s would lose its worker when this CI job ends, and its route would keep sending requests to an unwatched canary: "+
			"leave out --detach and --timeout, use shared workers, or give --force and end the job with `serin watch`", request.Deployment)
}

// refuseStrandedRoutes does the same for each target of a release.
func refuseStrandedRoutes(embedded bool, release spec.Release, how runFlags) error {
	for _, wave := range release.Waves {
		for _, target := range wave.Targets {
			request, err := release.Request(target)
			if err = cmp.Or(err, refuseStrandedRoute(embedded, request, how)); err != nil {
				return err
			}
		}
	}
	return nil
}

// strandedWarning is for a command that returns while its rollout goes on.
func strandedWarning(s *session.Session, request spec.Request, how runFlags) (warnings []string) {
	if leaves := how.detach || how.timeout > 0 || request.WithDefaults().Promote == spec.PromoteExternal; leaves && !how.dryRun && s.Embedded() && os.Getenv("CI") != "" {
		warnings = append(warnings, "this rollout runs on this CI runner, and loses its worker when the job ends: end the job with `serin watch`, or use shared workers")
	}
	return warnings
}

// naming tells the job of a rollout as soon as it has an ID.
type naming struct {
	session.Viewer
	app   *app
	named bool
}

func (n *naming) Show(status spec.Status) {
	if n.Viewer.Show(status); !n.named && status.ID != "" && n.app.reportsToJob {
		n.named = true
		n.app.tellJob(github.Name(status))
	}
}

func (a *app) tellJob(err error) {
	if err != nil {
		a.say("The job's outputs or summary could not be written: %v", err)
	}
}

// reportToJob is for the commands whose result is a rollout's verdict.
func (a *app) reportToJob(*cobra.Command, []string) { a.reportsToJob = github.Running() }
