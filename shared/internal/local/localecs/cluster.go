package localecs

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/google/btree"

	"ecsq/shared/internal/local/wire"
)

// Cluster describes a cluster that exists from the start. It has FARGATE and
// FARGATE_SPOT attached.
type Cluster struct {
	Name string
	// ManagedScaling also attaches the Auto Scaling provider "NAME-asg" as the
	// default strategy. Its tasks wait for room.
	ManagedScaling bool
	// ManagedInstances does the same with the Managed Instances provider "NAME-managed".
	ManagedInstances bool
	// Scaling lets that provider add instances. Without it only Join does.
	Scaling Scaling
	// ScalingGroups are further Auto Scaling providers with managed scaling, by
	// name. Each scales by itself, for the tasks that wait for it.
	ScalingGroups map[string]Scaling
	// FixedDefault attaches "NAME-fixed", which has no managed scaling, as the
	// default strategy. Its tasks fail at once without room.
	FixedDefault bool
	// FixedGroups are further Auto Scaling providers, without managed scaling.
	FixedGroups []string
	Tags        map[string]string
}

// clusterFields is a cluster as it is created and returned.
type clusterFields struct {
	Name                   string          `json:"clusterName"`
	Providers              []string        `json:"capacityProviders"`
	DefaultStrategy        strategy        `json:"defaultCapacityProviderStrategy"`
	Tags                   []tag           `json:"tags,omitzero"`
	Settings               json.RawMessage `json:"settings,omitempty"`
	Configuration          json.RawMessage `json:"configuration,omitempty"`
	ServiceConnectDefaults json.RawMessage `json:"serviceConnectDefaults,omitempty"`
}

type cluster struct {
	clusterFields
	arn, status string
	instances   []*instance
	// unplaced are the tasks that wait for managed scaling, oldest first.
	unplaced   []*task
	scalers    map[string]*scaler // by provider
	daemons    []daemon
	taskCounts taskCounts
	listings   *btree.BTreeG[listing]
	runResults map[string]*runResult  // by client token
	services   map[string]serviceView // by name
}

// taskCounts counts the tasks of a cluster or an instance that have not stopped.
type taskCounts struct {
	Running int `json:"runningTasksCount"`
	Pending int `json:"pendingTasksCount"`
}

func (c *taskCounts) add(status string, n int) {
	switch status {
	case statusProvisioning, statusPending:
		c.Pending += n
	case statusRunning:
		c.Running += n
	}
}

type clusterView struct {
	clusterFields
	taskCounts
	ARN       string `json:"clusterArn"`
	Status    string `json:"status"`
	Instances int    `json:"registeredContainerInstancesCount"`
	Services  int    `json:"activeServicesCount"`
}

func (c *cluster) view(tags []tag) clusterView {
	view := clusterView{
		clusterFields: c.clusterFields,
		taskCounts:    c.taskCounts,
		ARN:           c.arn,
		Status:        c.status,
		Instances:     len(c.instances),
		Services:      len(c.services),
	}
	view.Tags = tags
	return view
}

// AddCluster creates a cluster without an API call, unless it exists. With the
// first comes the service-linked role, ready for use.
func (s *Service) AddCluster(description Cluster) {
	fields := clusterFields{Name: description.Name, Providers: []string{fargate, fargateSpot}, Tags: tagList(description.Tags)}
	attach := func(provider string, kind providerKind) strategy {
		s.providers[provider] = kind
		fields.Providers = append(fields.Providers, provider)
		return strategy{{CapacityProvider: provider, Weight: 1}}
	}
	for _, provider := range description.FixedGroups {
		attach(provider, fixedGroup)
	}
	for _, provider := range slices.Sorted(maps.Keys(description.ScalingGroups)) {
		attach(provider, scalingGroup)
	}
	if description.FixedDefault {
		fields.DefaultStrategy = attach(description.Name+"-fixed", fixedGroup)
	}
	if description.ManagedScaling {
		fields.DefaultStrategy = attach(description.Name+"-asg", scalingGroup)
	}
	if description.ManagedInstances {
		fields.DefaultStrategy = attach(description.Name+"-managed", managedFleet)
	}
	s.role.create(s.clock.Now())
	c := s.ensureCluster(fields)
	if len(fields.DefaultStrategy) > 0 {
		c.addScaler(fields.DefaultStrategy[0].CapacityProvider, description.Scaling)
	}
	for provider, scaling := range description.ScalingGroups {
		c.addScaler(provider, scaling)
	}
}

// addScaler lets a provider add instances, unless it has none to launch.
func (c *cluster) addScaler(provider string, scaling Scaling) {
	if scaling.Instance.Size != (Resources{}) {
		c.scalers[provider] = &scaler{Scaling: scaling}
	}
}

// withProvider gives an instance that names no provider the cluster's own, if it has one.
func (c *cluster) withProvider(description Instance) Instance {
	candidates := c.Providers
	if len(c.DefaultStrategy) > 0 {
		candidates = slices.Concat([]string{c.DefaultStrategy[0].CapacityProvider}, candidates)
	}
	if i := slices.IndexFunc(candidates, func(name string) bool { return !isFargate(name) }); i >= 0 {
		description.Provider = cmp.Or(description.Provider, candidates[i])
	}
	return description
}

// ActiveClusters returns the names of the clusters that are not deleted, sorted.
func (s *Service) ActiveClusters() []string {
	var names []string
	for name, c := range s.clusters {
		if c.status == active {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ensureCluster returns a live cluster of that name unchanged, whoever made it.
func (s *Service) ensureCluster(fields clusterFields) *cluster {
	if c, err := s.activeCluster(fields.Name); err == nil {
		return c
	}
	fields.Providers = append([]string{}, fields.Providers...)
	fields.DefaultStrategy = append(strategy{}, fields.DefaultStrategy...)
	c := &cluster{
		clusterFields: fields,
		arn:           clusterARN(fields.Name),
		status:        active,
		listings:      btree.NewG(16, listing.before),
		scalers:       map[string]*scaler{},
		runResults:    map[string]*runResult{},
		services:      map[string]serviceView{},
	}
	s.clusters[c.Name] = c
	return c
}

func clusterARN(name string) string { return wire.ARN("ecs", "cluster/"+name) }

// findCluster resolves a name or an ARN, of a deleted cluster too.
func (s *Service) findCluster(reference string) *cluster {
	if reference == "" {
		return s.clusters["default"]
	}
	c := s.clusters[lastPart(reference)]
	if c == nil || !c.goesBy(reference) {
		return nil
	}
	return c
}

func (c *cluster) goesBy(reference string) bool { return reference == c.Name || reference == c.arn }

func (s *Service) activeCluster(reference string) (*cluster, error) {
	if c := s.findCluster(reference); c != nil && c.status == active {
		return c, nil
	}
	return nil, clusterNotFound()
}

func clusterNotFound() error { return wire.Errorf("ClusterNotFoundException", "Cluster not found.") }

type clusterOutput struct {
	Cluster clusterView `json:"cluster"`
}

func (s *Service) createCluster(in clusterFields) (clusterOutput, error) {
	in.Name = cmp.Or(in.Name, "default")
	if !validName(in.Name) {
		return clusterOutput{}, invalidParameter("Cluster name must be 1 to %d letters, numbers, hyphens and underscores.", maxNameLength)
	}
	for _, provider := range in.Providers {
		if s.providers[provider] == 0 {
			return clusterOutput{}, invalidParameter("The specified capacity provider %s does not exist.", provider)
		}
	}
	if err := cmp.Or(checkTags(in.Tags), in.DefaultStrategy.check(in.Providers)); err != nil {
		return clusterOutput{}, err
	}
	// Attaching a provider takes the role that this very call may have begun.
	s.role.create(s.clock.Now().Add(serviceRoleDelay))
	if err := s.role.assume(s.clock.Now()); err != nil && len(in.Providers) > 0 {
		return clusterOutput{}, err
	}
	c := s.ensureCluster(in)
	return clusterOutput{c.view(c.Tags)}, nil
}

func (s *Service) deleteCluster(in struct{ Cluster string }) (clusterOutput, error) {
	c := s.findCluster(in.Cluster)
	switch {
	case c == nil:
		return clusterOutput{}, clusterNotFound()
	case c.status == inactive:
		return clusterOutput{c.view(nil)}, nil
	case len(c.instances) > 0:
		return clusterOutput{}, wire.Errorf("ClusterContainsContainerInstancesException",
			"The Cluster cannot be deleted while Container Instances are active or draining.")
	case len(c.services) > 0:
		return clusterOutput{}, wire.Errorf("ClusterContainsServicesException", "The Cluster cannot be deleted while Services are active.")
	case c.taskCounts != taskCounts{}:
		return clusterOutput{}, wire.Errorf("ClusterContainsTasksException", "The Cluster cannot be deleted while Tasks are active.")
	}
	if s.RefuseDelete != nil {
		if refusal := s.RefuseDelete(c.Name); refusal != nil {
			return clusterOutput{}, refusal
		}
	}
	c.status = inactive
	c.Tags = nil
	s.clock.After(retention, func() {
		if s.clusters[c.Name] == c {
			delete(s.clusters, c.Name)
		}
	})
	return clusterOutput{c.view(nil)}, nil
}

type describeClustersInput struct {
	Clusters []string
	Include  includes
}

type describeClustersOutput struct {
	Clusters []clusterView `json:"clusters"`
	Failures []failure     `json:"failures"`
}

func (s *Service) describeClusters(in describeClustersInput) (describeClustersOutput, error) {
	out := describeClustersOutput{Clusters: []clusterView{}, Failures: []failure{}}
	if len(in.Clusters) == 0 {
		in.Clusters = []string{"default"}
	}
	for _, reference := range in.Clusters {
		if c := s.findCluster(reference); c != nil {
			out.Clusters = append(out.Clusters, c.view(in.Include.tags(c.Tags)))
		} else {
			out.Failures = append(out.Failures, failure{ARN: clusterARN(lastPart(reference)), Reason: "MISSING"})
		}
	}
	return out, checkBatch("Clusters", in.Clusters)
}

type listClustersOutput struct {
	ARNs      []string `json:"clusterArns"`
	NextToken string   `json:"nextToken,omitempty"`
}

func (s *Service) listClusters(in paging) (listClustersOutput, error) {
	page, nextToken, err := in.cut(s.ActiveClusters())
	for i, name := range page {
		page[i] = clusterARN(name)
	}
	return listClustersOutput{ARNs: page, NextToken: nextToken}, err
}
