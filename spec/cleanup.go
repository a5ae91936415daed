package spec

// CleanupRequest is the input of the Cleanup workflow.
type CleanupRequest struct {
	Namespace     string `json:"namespace,omitempty"`
	AllNamespaces bool   `json:"allNamespaces,omitempty"`
	// Deployments limits it to their rollouts.
	Deployments []string `json:"deployments,omitempty"`
	// Force also clears rollouts that are live, and canaries whose Deployment is short of pods.
	Force  bool `json:"force,omitempty"`
	DryRun bool `json:"dryRun,omitempty"`
}
