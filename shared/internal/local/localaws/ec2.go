package localaws

import (
	"encoding/xml"
	"maps"
	"net/url"
	"strings"

	"ecsq/shared/internal/local/wire"
)

// vpcID is the account's one VPC, which is its default.
const vpcID = "vpc-00000000"

// selection returns the ids that a Describe call names, and whether its filters let the
// resources through. Every resource has the same facts, so it is all or none.
func selection(body []byte, idParameter string, facts map[string]string) (ids []string, passes bool, err error) {
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, false, wire.Errorf("MalformedQueryString", "%v", err)
	}
	passes, err = passesFilters(form, facts)
	if err != nil {
		return nil, false, err
	}
	maps.DeleteFunc(form, func(key string, _ []string) bool { return strings.HasPrefix(key, "Filter.") })
	ids, err = queryValues([]byte(form.Encode()), idParameter)
	return ids, passes, err
}

// passesFilters reports whether each filter has the fact that it names among its values.
func passesFilters(form url.Values, facts map[string]string) (bool, error) {
	passes := true
	for key := range form {
		filter, isName := strings.CutSuffix(key, ".Name")
		if !isName || !strings.HasPrefix(key, "Filter.") {
			continue
		}
		fact, known := facts[form.Get(key)]
		if !known {
			return false, wire.Unsupported("the filter %s", form.Get(key))
		}
		if !filterHasValue(form, filter, fact) {
			passes = false
		}
	}
	return passes, nil
}

func filterHasValue(form url.Values, filter, value string) bool {
	for key := range form {
		if strings.HasPrefix(key, filter+".Value.") && form.Get(key) == value {
			return true
		}
	}
	return false
}

func (w *World) describeVPCs(body []byte) ([]byte, error) {
	type vpc struct {
		ID        string `xml:"vpcId"`
		State     string `xml:"state"`
		IsDefault bool   `xml:"isDefault"`
	}
	var reply struct {
		XMLName xml.Name `xml:"http://ec2.amazonaws.com/doc/2016-11-15/ DescribeVpcsResponse"`
		Set     struct {
			VPCs []vpc `xml:"item"`
		} `xml:"vpcSet"`
	}
	facts := map[string]string{"vpc-id": vpcID, "is-default": "true", "isDefault": "true"}
	ids, passes, err := selection(body, "VpcId", facts)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if id != vpcID {
			return nil, wire.Errorf("InvalidVpcID.NotFound", "The vpc ID '%s' does not exist", id)
		}
	}
	if passes {
		reply.Set.VPCs = []vpc{{ID: vpcID, State: "available", IsDefault: true}}
	}
	return xml.Marshal(reply)
}

func (w *World) describeNetworkInterfaces(body []byte) ([]byte, error) {
	type association struct {
		PublicIP string `xml:"publicIp"`
	}
	type networkInterface struct {
		ID          string       `xml:"networkInterfaceId"`
		VPC         string       `xml:"vpcId"`
		Subnet      string       `xml:"subnetId"`
		Address     string       `xml:"privateIpAddress"`
		Primary     string       `xml:"privateIpAddressesSet>item>privateIpAddress"`
		Association *association `xml:"association"`
	}
	var reply struct {
		XMLName    xml.Name           `xml:"http://ec2.amazonaws.com/doc/2016-11-15/ DescribeNetworkInterfacesResponse"`
		Interfaces []networkInterface `xml:"networkInterfaceSet>item"`
	}
	ids, err := queryValues(body, "NetworkInterfaceId")
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return nil, wire.Unsupported("DescribeNetworkInterfaces without ids")
	}
	for _, id := range ids {
		found, exists := w.ECS.NetworkInterface(id)
		if !exists {
			return nil, wire.Errorf("InvalidNetworkInterfaceID.NotFound", "The networkInterface ID '%s' does not exist", id)
		}
		described := networkInterface{
			ID:      id,
			VPC:     vpcID,
			Subnet:  found.Subnet,
			Address: found.Address,
			Primary: found.Address,
		}
		if found.Public { // a task is reached the same way from everywhere
			described.Association = &association{PublicIP: found.Address}
		}
		reply.Interfaces = append(reply.Interfaces, described)
	}
	return xml.Marshal(reply)
}
