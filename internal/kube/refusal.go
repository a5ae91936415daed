package kube

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// PermissionsHint ends a refusal for lack of rights.
const PermissionsHint = "ask for the Role in Serin's docs/permissions.md"

// Fenced is the cause in a 403 that a worker gives itself, and that no Role would mend.
const Fenced metav1.CauseType = "OutsideTheWorkersNamespaces"

const longestRejection = 1000

// Refusal words an error that came before anything was changed. What names the object that a NotFound is about.
// An error that may pass stays an error, and nil stays nil.
func (c *Client) Refusal(what string, err error) error {
	switch _, isVerdict := errors.AsType[*verdict.Verdict](err); {
	case err == nil, isVerdict:
		return err
	case apierrors.IsNotFound(err) && what != "":
		return verdict.Refusal(spec.CauseNotFound, "there is no "+what+": check the name, --namespace and --context")
	case c.Denial(err) != nil:
		return c.Denial(err)
	case Answered(err) && Permanent(err):
		return verdict.Refusal(spec.CauseInvalid, "the cluster rejects this: "+words.Line(err.Error(), longestRejection))
	case !Answered(err):
		return fmt.Errorf("cannot reach the cluster at %s: %w", c.Config.Host, err)
	default:
		return err
	}
}

// Denial is nil unless the error is about who the caller is.
func (c *Client) Denial(err error) *verdict.Verdict {
	switch {
	case apierrors.IsUnauthorized(err):
		return verdict.New(spec.Refused, spec.CauseForbidden, "the cluster at %s rejects these credentials: log in again, or choose others with --context", c.Config.Host)
	case apierrors.HasStatusCause(err, Fenced):
		return verdict.Refusal(spec.CauseForbidden, words.Line(err.Error(), longestRejection)+": check --namespace, or choose other workers with --cluster")
	case apierrors.IsForbidden(err):
		return verdict.Refusal(spec.CauseForbidden, words.Line(err.Error(), longestRejection)+": "+PermissionsHint)
	default:
		return nil
	}
}
