package commands

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

const readTimeout, completionTimeout = time.Minute, 2 * time.Second

// clients turns the global flags into connections.
type clients struct {
	kubernetes *connect.Kubernetes
	temporal   *connect.Temporal
	canEmbed   bool
}

// namespaceFlag is empty unless --namespace was given.
func (c *clients) namespaceFlag() string { return *c.kubernetes.Namespace }

func (c *clients) withSession(use func(*session.Session) error) error {
	s, err := session.Open(c.kubernetes, c.temporal, c.canEmbed)
	if err != nil {
		return err
	}
	defer s.Temporal.Close()
	return use(s)
}

// cluster is for the commands that only read, and so need no Temporal.
func (c *clients) cluster() (_ *kube.Client, namespace string, _ error) {
	config, err := c.kubernetes.Config()
	if err == nil {
		namespace, _, err = c.kubernetes.ToRawKubeConfigLoader().Namespace()
	}
	if err != nil {
		return nil, "", invalid("%v", err)
	}
	client, err := kube.NewClient(config)
	return client, namespace, err
}

func (c *clients) completeDeployment(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	list := &appsv1.DeploymentList{}
	client, namespace, err := c.cluster()
	if err == nil {
		list, err = client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: "!" + canary.RolloutLabel})
	}
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	for _, deployment := range list.Items {
		names = append(names, deployment.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
