# A front for cargo, so that the plugins install like any others.
project('gst-plugins-hw',
  license: ['MIT OR Apache-2.0', 'GPL-2.0-or-later'],
  meson_version: '>= 0.64',
  default_options: ['buildtype=release'],
)

cargo = find_program('cargo')
foreach name : ['gstreamer-1.0', 'gstreamer-allocators-1.0', 'gstreamer-video-1.0']
  dependency(name, version: '>= 1.22')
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

packages = []
libraries = []
foreach plugin : plugins
  packages += ['--package', 'gst-plugin-' + plugin]
  libraries += 'libgst@0@.so'.format(plugin)
endforeach

custom_target('plugins',
  command: [
    files('scripts/meson-build'), target_dir / (is_debug ? 'debug' : 'release'), '@DEPFILE@',
    '@OUTPUT@', '--', cargo, 'build', options, packages,
  ],
  env: env,
  output: libraries,
  depfile: 'plugins.d',
  depend_files: ['Cargo.toml', 'Cargo.lock'],
  console: true,
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
)

test('cargo test', cargo,
  args: ['test', options, '--workspace'],
  env: env + {'G_DEBUG': 'fatal-criticals'},
  timeout: 0,
  verbose: true,
)
