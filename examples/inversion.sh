#!/bin/sh
# Attacks updates of one template, on public data: inversion.sh TEMPLATE [OPTIONS OF bench inversion]
#
# Run it in a folder whose data/ holds the files, which `fedsense bench data --into data` gets.
# A template without a [fleet] borrows one of those data sets.
set -eu
template=$1
shift
[ -e "$template.toml" ] || fedsense task new "$template" "$template.toml" >&2

tetouan='fleet={files="data/tetouan_load/*.csv*", partition="season", size=4}'
dust='fleet={files="data/sensor_community/*.csv*"}'
roadside='fleet={files="data/air_quality_italy/*.csv*"}'
phones='fleet={files="data/motionsense/subject_*.csv*"}'
borrow() {
  fleet=$1 columns=$2
  shift 2
  exec fedsense bench inversion "$template.toml" \
    --set 'data.reference=""' --set "$fleet" --set "data.read.columns={$columns}" "$@"
}

case $template in
  air) borrow "$dust" 'time="timestamp", "pm2.5"="P2"' "$@" ;;
  energy)
    borrow "$tetouan" 'consumption="Zone 2  Power Consumption"' --set 'data.read.units.consumption="kW"' "$@" ;;
  weather) borrow "$tetouan" 'temperature="Temperature"' "$@" ;;
  series) borrow "$roadside" 'value="PT08.S1(CO)"' "$@" ;;
  rows) borrow "$phones" '"first reading"="gravity.x", "second reading"="gravity.y", label="activity"' "$@" ;;
  motion)
    borrow "$phones" '"acceleration x"="userAcceleration.x", "acceleration y"="userAcceleration.y", "acceleration z"="userAcceleration.z"' \
      --set 'data.group="trial"' "$@" ;;
  traffic) set -- --set 'model.pretrained=""' "$@" ;;
  road-vehicles) set -- --set fleet.size=2 "$@" ;;
esac
exec fedsense bench inversion "$template.toml" "$@"
