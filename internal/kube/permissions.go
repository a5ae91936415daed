package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Need is some verbs on a resource, such as "pods/log". Name narrows all of them but create to one object.
type Need struct {
	Group, Resource, Name string
	Verbs                 []string
}

// Lacking returns, in words, the needs that the client's permissions in the namespace do not meet.
func (c *Client) Lacking(ctx context.Context, namespace string, needs []Need) ([]string, error) {
	ofNamespace := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	review, err := c.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, ofNamespace, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("list permissions: %w", err)
	}
	var lacking []string
	for _, need := range needs {
		var verbs []string
		for _, verb := range need.Verbs {
			action := need.action(namespace, verb)
			if slices.ContainsFunc(review.Status.ResourceRules, func(rule authorizationv1.ResourceRule) bool { return grants(rule, action) }) {
				continue
			}
			// Only RBAC can list its rules. A cloud's own authorizer must be asked each time.
			ofAction := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &action}}
			answer, err := c.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, ofAction, metav1.CreateOptions{})
			if err != nil {
				return nil, fmt.Errorf("check the permission to %s %s: %w", verb, need.Resource, err)
			}
			if !answer.Status.Allowed {
				verbs = append(verbs, verb)
			}
		}
		if len(verbs) > 0 {
			lacking = append(lacking, strings.Join(verbs, ", ")+" on "+strings.TrimSuffix(need.Resource+"."+need.Group, "."))
		}
	}
	return lacking, nil
}

func (n Need) action(namespace, verb string) authorizationv1.ResourceAttributes {
	action := authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: n.Group}
	action.Resource, action.Subresource, _ = strings.Cut(n.Resource, "/")
	if verb != "create" {
		action.Name = n.Name
	}
	return action
}

func grants(rule authorizationv1.ResourceRule, action authorizationv1.ResourceAttributes) bool {
	has := func(values []string, value string) bool {
		return slices.Contains(values, "*") || slices.Contains(values, value)
	}
	return has(rule.Verbs, action.Verb) && has(rule.APIGroups, action.Group) &&
		has(rule.Resources, strings.TrimSuffix(action.Resource+"/"+action.Subresource, "/")) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, action.Name))
}

// User is the name under which the API server authenticates the client. It is empty if the server will not say.
func (c *Client) User(ctx context.Context) (string, error) {
	review, err := c.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}
