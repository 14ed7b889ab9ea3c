package localecs

import (
	"cmp"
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
	if t == nil || t.interfaceID() != id || t.address == "" || t.LastStatus == statusStopped {
		return NetworkInterface{}, false
	}
	return NetworkInterface{t.subnetID(), t.address, t.launch.request.NetworkConfiguration.AwsvpcConfiguration.AssignPublicIP == "ENABLED"}, true
}

type accountSettingsInput struct {
	Name              string
	EffectiveSettings bool
}

// listAccountSettings knows the one setting that launchers ask about. Nobody has changed it.
func (s *Service) listAccountSettings(in accountSettingsInput) (map[string][]nameValue, error) {
	const known = "taskLongArnFormat"
	if cmp.Or(in.Name, known) != known {
		return nil, wire.Unsupported("the account setting %s", in.Name)
	}
	settings := []nameValue{}
	if in.EffectiveSettings {
		settings = append(settings, nameValue{known, "enabled"})
	}
	return map[string][]nameValue{"settings": settings}, nil
}
