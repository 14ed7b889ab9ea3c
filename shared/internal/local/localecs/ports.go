package localecs

import (
	"slices"
	"strconv"
)

type portMapping struct {
	ContainerPort, HostPort int
	Protocol                string
}

// ports are ports of an instance, as ECS lists them. The lists never change in place.
type ports struct{ tcp, udp []string }

func (p ports) plus(other ports) ports {
	return ports{tcp: slices.Concat(p.tcp, other.tcp), udp: slices.Concat(p.udp, other.udp)}
}

func (p ports) minus(other ports) ports {
	except := func(list, gone []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(port string) bool { return slices.Contains(gone, port) })
	}
	return ports{tcp: except(p.tcp, other.tcp), udp: except(p.udp, other.udp)}
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(b, func(port string) bool { return slices.Contains(a, port) })
}

// fixedPorts returns the ports that each task of a definition takes of its
// instance. An awsvpc task has ports of its own, and a dynamic port is always found.
func (d *definition) fixedPorts() ports {
	if d.awsvpc() {
		return ports{}
	}
	var fixed ports
	for _, c := range d.containers {
		for _, mapping := range c.PortMappings {
			if d.NetworkMode == "host" {
				mapping.HostPort = mapping.ContainerPort
			}
			if mapping.HostPort == 0 {
				continue
			}
			port := strconv.Itoa(mapping.HostPort)
			if mapping.Protocol == "udp" {
				fixed.udp = append(fixed.udp, port)
			} else {
				fixed.tcp = append(fixed.tcp, port)
			}
		}
	}
	return fixed
}
