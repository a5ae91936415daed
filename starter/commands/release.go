package commands

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

// runRelease is `serin rollout -f` for a Release. Flags apply to every target.
func (a *app) runRelease(ctx context.Context, documents input.Documents, what *requestFlags, how runFlags) error {
	s, err := a.open()
	if err != nil {
		return err
	}
	defer s.Close()
	request, err := documents.Release(func(target *spec.WaveTarget) []string {
		if err := s.Aim(a.kubernetes, target); err != nil {
			return []string{err.Error()}
		}
		one := protocol.Request{Request: spec.Request{Namespace: target.Namespace, Deployment: target.Deployment, Rollout: target.Rollout}}
		err := cmp.Or(what.apply(&one), s.Locate(one.Prometheus, one.Notify...))
		target.Rollout = one.Rollout
		if found, ok := errors.AsType[*verdict.Verdict](err); ok && len(found.Details) > 0 {
			return found.Details
		} else if err != nil {
			return []string{err.Error()}
		}
		return nil
	})
	if a.subject.Release, a.subject.Deployment = request.Name, protocol.ReleaseID(request.Name); err != nil {
		return err
	}
	if err := cmp.Or(protocol.CheckReleaseSize(request), refuseStrandedRoutes(s.Embedded(), request.Release, how)); err != nil {
		return err
	}
	for _, warning := range strandedWarning(s, spec.Request{}, how) {
		a.say("Warning: %s", warning)
	}
	request.DryRun = how.dryRun
	return a.launch(ctx, s, how, func(ctx context.Context) (session.Run, bool, error) { return s.StartRelease(ctx, request) })
}

// releaseName reads release/NAME.
func releaseName(argument string) (name string, is bool) {
	return strings.CutPrefix(argument, protocol.ReleaseID(""))
}

func (a *app) onRelease(command *cobra.Command, name, id string, act func(context.Context, *session.Session, session.Run) error) error {
	a.subject.Release, a.subject.Deployment = name, protocol.ReleaseID(name)
	if slices.Contains([]string{protocol.Promote, protocol.Pause, protocol.Resume}, command.Name()) {
		return invalid("%s is for one rollout: name one of the release's Deployments", command.Name())
	}
	s, err := a.open()
	if err != nil {
		return err
	}
	defer s.Close()
	run, err := s.FindRelease(command.Context(), name, id)
	if err != nil {
		return err
	}
	a.subject.ID = run.Memo.ID
	return act(command.Context(), s, run)
}
