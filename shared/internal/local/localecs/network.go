package localecs

import (
	"strings"

	"ecsq/shared/internal/local/wire"
)

// NetworkInterface is what EC2 knows of an awsvpc task's interface.
type NetworkInterface struct {
	Subnet, Address string
	// Public is set if the task asked for a public address.
	Public bool
}

// interfaceID holds the task's id, so that finding the task needs no index.
func (t *task) interfaceID() string { return "eni-" + lastPart(t.ARN) }

// NetworkInterface returns an interface, from when its task has an address until it stops.
func (s *Service) NetworkInterface(id string) (NetworkInterface, bool) {
	t := s.known[strings.TrimPrefix(id, "eni-")]
	if t == nil || t.interfaceID() != id || !t.attached() {
		return NetworkInterface{}, false
	}
	vpc := t.launch.request.NetworkConfiguration.AwsvpcConfiguration
	return NetworkInterface{Subnet: t.subnetID(), Address: t.address, Public: vpc.AssignPublicIP == "ENABLED"}, true
}

func (t *task) attached() bool { return t.address != "" && t.LastStatus != statusStopped }

type accountSettingsInput struct {
	Name              string
	EffectiveSettings bool
}

// listAccountSettings knows the one setting that launchers ask about. Nobody has changed it.
func (s *Service) listAccountSettings(in accountSettingsInput) (map[string][]nameValue, error) {
	const known = "taskLongArnFormat"
	if in.Name != "" && in.Name != known {
		return nil, wire.Unsupported("the account setting %s", in.Name)
	}
	settings := []nameValue{}
	if in.EffectiveSettings {
		settings = append(settings, nameValue{Name: known, Value: "enabled"})
	}
	return map[string][]nameValue{"settings": settings}, nil
}
