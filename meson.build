# A front for cargo, so that the plugins and the commands install like any others.
project('gst-plugins-hw',
  license: ['MIT OR Apache-2.0', 'GPL-2.0-or-later'],
  meson_version: '>= 0.64',
  default_options: ['buildtype=release'],
)

cargo = find_program('cargo')
foreach name : ['1.0', 'allocators-1.0', 'app-1.0', 'audio-1.0', 'pbutils-1.0', 'video-1.0']
  dependency('gstreamer-' + name, version: '>= 1.22')
endforeach
dependency('ffnvcodec')

plugins = ['hw', 'mbinfo']
if dependency('x264', required: get_option('gpl')).found()
  plugins += 'x264mb'
endif
summary('plugins', plugins, list_sep: ', ')

is_debug = get_option('optimization') in ['0', 'g']
profile = is_debug ? 'dev' : 'release'
target_dir = meson.current_build_dir() / 'target'
env = {
  'CARGO_TARGET_DIR': target_dir,
  'CARGO_PROFILE_RELEASE_DEBUG': get_option('debug').to_string(),
}
if get_option('optimization') == 's'
  env += {'CARGO_PROFILE_RELEASE_OPT_LEVEL': 's'}
endif
options = ['--locked', '--manifest-path', files('Cargo.toml'), '--profile', profile]

packages = ['--package', 'hdr-to-sdr', '--package', 'gst-hw-check']
products = ['hdr-to-sdr', 'gst-hw-check']
folders = [get_option('bindir'), get_option('bindir')]
foreach plugin : plugins
  packages += ['--package', 'gst-plugin-' + plugin]
  products += 'libgst@0@.so'.format(plugin)
  folders += get_option('libdir') / 'gstreamer-1.0'
endforeach

custom_target('plugins',
  command: [
    files('scripts/meson-build'), target_dir / (is_debug ? 'debug' : 'release'), '@DEPFILE@',
    '@OUTPUT@', '--', cargo, 'build', options, packages,
  ],
  env: env,
  output: products,
  depfile: 'plugins.d',
  depend_files: ['Cargo.toml', 'Cargo.lock'],
  console: true,
  install: true,
  install_dir: folders,
)

test('cargo test', cargo,
  args: ['test', options, '--workspace'],
  env: env + {'G_DEBUG': 'fatal-criticals'},
  timeout: 0,
  verbose: true,
)
