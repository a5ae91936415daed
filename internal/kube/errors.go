package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Permanent reports whether waiting cannot fix the error. Conflicts, throttling, server errors and
// lost connections are temporary. So is a 401, since credentials get renewed.
func Permanent(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	switch code := status.Status().Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests:
		return false
	case http.StatusConflict:
		return apierrors.IsAlreadyExists(err)
	case http.StatusForbidden:
		// A quota that was just made forbids everything until its controller has counted.
		return !strings.Contains(err.Error(), "status unknown for quota")
	default:
		return code >= 400 && code < 500
	}
}

// Answered reports whether the error is the API server's answer, rather than the lack of one.
func Answered(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status)
}

// PermissionsHint ends a refusal for lack of rights.
const PermissionsHint = "ask for the Role in Serin's docs/permissions.md"

// Fenced marks a 403 that a worker makes itself, for a call outside its namespaces. No Role would fix it.
const Fenced metav1.CauseType = "OutsideTheWorkersNamespaces"

const maxErrorLength = 1000

// Refusal turns a permanent error into a refusal, so call it only before anything has changed. What names the object that a
// NotFound is about. A temporary error stays an error, and nil stays nil.
func (c *Client) Refusal(what string, err error) error {
	switch _, isVerdict := errors.AsType[*verdict.Verdict](err); {
	case err == nil, isVerdict:
		return err
	case apierrors.IsNotFound(err) && what != "":
		return verdict.Refusal(spec.CauseNotFound, "there is no "+what+": check the name, --namespace and --context")
	case c.Denial(err) != nil:
		return c.Denial(err)
	case Answered(err) && Permanent(err):
		return verdict.Refusal(spec.CauseInvalid, "the cluster rejects this: "+words.Line(err.Error(), maxErrorLength))
	case !Answered(err):
		return fmt.Errorf("cannot reach the cluster at %s: %w", c.Config.Host, err)
	default:
		return err
	}
}

// Denial is the refusal for a 401 or a 403, and nil for any other error.
func (c *Client) Denial(err error) *verdict.Verdict {
	refuse := func(problem, fix string) *verdict.Verdict {
		return verdict.Refusal(spec.CauseForbidden, problem+": "+fix)
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return refuse("the cluster at "+c.Config.Host+" rejects these credentials", "log in again, or choose others with --context")
	case apierrors.HasStatusCause(err, Fenced):
		return refuse(words.Line(err.Error(), maxErrorLength), "check --namespace, or choose other workers with --cluster")
	case apierrors.IsForbidden(err):
		return refuse(words.Line(err.Error(), maxErrorLength), PermissionsHint)
	default:
		return nil
	}
}
