<Annotations>
	<Annotation Id="1" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes/>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes/>
				<Vertices>
					<Vertex X="72.5" Y="56" Z="0"/>
					<Vertex X="71.09" Y="48.92" Z="0"/>
					<Vertex X="67.08" Y="42.92" Z="0"/>
					<Vertex X="61.08" Y="38.91" Z="0"/>
					<Vertex X="54" Y="37.5" Z="0"/>
					<Vertex X="46.92" Y="38.91" Z="0"/>
					<Vertex X="40.92" Y="42.92" Z="0"/>
					<Vertex X="36.91" Y="48.92" Z="0"/>
					<Vertex X="35.5" Y="56" Z="0"/>
					<Vertex X="36.91" Y="63.08" Z="0"/>
					<Vertex X="40.92" Y="69.08" Z="0"/>
					<Vertex X="46.92" Y="73.09" Z="0"/>
					<Vertex X="54" Y="74.5" Z="0"/>
					<Vertex X="61.08" Y="73.09" Z="0"/>
					<Vertex X="67.08" Y="69.08" Z="0"/>
					<Vertex X="71.09" Y="63.08" Z="0"/>
					<Vertex X="72.5" Y="56" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes/>
				<Vertices>
					<Vertex X="147.5" Y="56" Z="0"/>
					<Vertex X="146.09" Y="48.92" Z="0"/>
					<Vertex X="142.08" Y="42.92" Z="0"/>
					<Vertex X="136.08" Y="38.91" Z="0"/>
					<Vertex X="129" Y="37.5" Z="0"/>
					<Vertex X="121.92" Y="38.91" Z="0"/>
					<Vertex X="115.92" Y="42.92" Z="0"/>
					<Vertex X="111.91" Y="48.92" Z="0"/>
					<Vertex X="110.5" Y="56" Z="0"/>
					<Vertex X="111.91" Y="63.08" Z="0"/>
					<Vertex X="115.92" Y="69.08" Z="0"/>
					<Vertex X="121.92" Y="73.09" Z="0"/>
					<Vertex X="129" Y="74.5" Z="0"/>
					<Vertex X="136.08" Y="73.09" Z="0"/>
					<Vertex X="142.08" Y="69.08" Z="0"/>
					<Vertex X="146.09" Y="63.08" Z="0"/>
					<Vertex X="147.5" Y="56" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes/>
				<Vertices>
					<Vertex X="222.5" Y="56" Z="0"/>
					<Vertex X="221.09" Y="48.92" Z="0"/>
					<Vertex X="217.08" Y="42.92" Z="0"/>
					<Vertex X="211.08" Y="38.91" Z="0"/>
					<Vertex X="204" Y="37.5" Z="0"/>
					<Vertex X="196.92" Y="38.91" Z="0"/>
					<Vertex X="190.92" Y="42.92" Z="0"/>
					<Vertex X="186.91" Y="48.92" Z="0"/>
					<Vertex X="185.5" Y="56" Z="0"/>
					<Vertex X="186.91" Y="63.08" Z="0"/>
					<Vertex X="190.92" Y="69.08" Z="0"/>
					<Vertex X="196.92" Y="73.09" Z="0"/>
					<Vertex X="204" Y="74.5" Z="0"/>
					<Vertex X="211.08" Y="73.09" Z="0"/>
					<Vertex X="217.08" Y="69.08" Z="0"/>
					<Vertex X="221.09" Y="63.08" Z="0"/>
					<Vertex X="222.5" Y="56" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes/>
				<Vertices>
					<Vertex X="297.5" Y="56" Z="0"/>
					<Vertex X="296.09" Y="48.92" Z="0"/>
					<Vertex X="292.08" Y="42.92" Z="0"/>
					<Vertex X="286.08" Y="38.91" Z="0"/>
					<Vertex X="279" Y="37.5" Z="0"/>
					<Vertex X="271.92" Y="38.91" Z="0"/>
					<Vertex X="265.92" Y="42.92" Z="0"/>
					<Vertex X="261.91" Y="48.92" Z="0"/>
					<Vertex X="260.5" Y="56" Z="0"/>
					<Vertex X="261.91" Y="63.08" Z="0"/>
					<Vertex X="265.92" Y="69.08" Z="0"/>
					<Vertex X="271.92" Y="73.09" Z="0"/>
					<Vertex X="279" Y="74.5" Z="0"/>
					<Vertex X="286.08" Y="73.09" Z="0"/>
					<Vertex X="292.08" Y="69.08" Z="0"/>
					<Vertex X="296.09" Y="63.08" Z="0"/>
					<Vertex X="297.5" Y="56" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes/>
				<Vertices>
					<Vertex X="372.5" Y="56" Z="0"/>
					<Vertex X="371.09" Y="48.92" Z="0"/>
					<Vertex X="367.08" Y="42.92" Z="0"/>
					<Vertex X="361.08" Y="38.91" Z="0"/>
					<Vertex X="354" Y="37.5" Z="0"/>
					<Vertex X="346.92" Y="38.91" Z="0"/>
					<Vertex X="340.92" Y="42.92" Z="0"/>
					<Vertex X="336.91" Y="48.92" Z="0"/>
					<Vertex X="335.5" Y="56" Z="0"/>
					<Vertex X="336.91" Y="63.08" Z="0"/>
					<Vertex X="340.92" Y="69.08" Z="0"/>
					<Vertex X="346.92" Y="73.09" Z="0"/>
					<Vertex X="354" Y="74.5" Z="0"/>
					<Vertex X="361.08" Y="73.09" Z="0"/>
					<Vertex X="367.08" Y="69.08" Z="0"/>
					<Vertex X="371.09" Y="63.08" Z="0"/>
					<Vertex X="372.5" Y="56" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes/>
				<Vertices>
					<Vertex X="72.5" Y="136" Z="0"/>
					<Vertex X="71.09" Y="128.92" Z="0"/>
					<Vertex X="67.08" Y="122.92" Z="0"/>
					<Vertex X="61.08" Y="118.91" Z="0"/>
					<Vertex X="54" Y="117.5" Z="0"/>
					<Vertex X="46.92" Y="118.91" Z="0"/>
					<Vertex X="40.92" Y="122.92" Z="0"/>
					<Vertex X="36.91" Y="128.92" Z="0"/>
					<Vertex X="35.5" Y="136" Z="0"/>
					<Vertex X="36.91" Y="143.08" Z="0"/>
					<Vertex X="40.92" Y="149.08" Z="0"/>
					<Vertex X="46.92" Y="153.09" Z="0"/>
					<Vertex X="54" Y="154.5" Z="0"/>
					<Vertex X="61.08" Y="153.09" Z="0"/>
					<Vertex X="67.08" Y="149.08" Z="0"/>
					<Vertex X="71.09" Y="143.08" Z="0"/>
					<Vertex X="72.5" Y="136" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes/>
				<Vertices>
					<Vertex X="147.5" Y="136" Z="0"/>
					<Vertex X="146.09" Y="128.92" Z="0"/>
					<Vertex X="142.08" Y="122.92" Z="0"/>
					<Vertex X="136.08" Y="118.91" Z="0"/>
					<Vertex X="129" Y="117.5" Z="0"/>
					<Vertex X="121.92" Y="118.91" Z="0"/>
					<Vertex X="115.92" Y="122.92" Z="0"/>
					<Vertex X="111.91" Y="128.92" Z="0"/>
					<Vertex X="110.5" Y="136" Z="0"/>
					<Vertex X="111.91" Y="143.08" Z="0"/>
					<Vertex X="115.92" Y="149.08" Z="0"/>
					<Vertex X="121.92" Y="153.09" Z="0"/>
					<Vertex X="129" Y="154.5" Z="0"/>
					<Vertex X="136.08" Y="153.09" Z="0"/>
					<Vertex X="142.08" Y="149.08" Z="0"/>
					<Vertex X="146.09" Y="143.08" Z="0"/>
					<Vertex X="147.5" Y="136" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes/>
				<Vertices>
					<Vertex X="222.5" Y="136" Z="0"/>
					<Vertex X="221.09" Y="128.92" Z="0"/>
					<Vertex X="217.08" Y="122.92" Z="0"/>
					<Vertex X="211.08" Y="118.91" Z="0"/>
					<Vertex X="204" Y="117.5" Z="0"/>
					<Vertex X="196.92" Y="118.91" Z="0"/>
					<Vertex X="190.92" Y="122.92" Z="0"/>
					<Vertex X="186.91" Y="128.92" Z="0"/>
					<Vertex X="185.5" Y="136" Z="0"/>
					<Vertex X="186.91" Y="143.08" Z="0"/>
					<Vertex X="190.92" Y="149.08" Z="0"/>
					<Vertex X="196.92" Y="153.09" Z="0"/>
					<Vertex X="204" Y="154.5" Z="0"/>
					<Vertex X="211.08" Y="153.09" Z="0"/>
					<Vertex X="217.08" Y="149.08" Z="0"/>
					<Vertex X="221.09" Y="143.08" Z="0"/>
					<Vertex X="222.5" Y="136" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes/>
				<Vertices>
					<Vertex X="297.5" Y="136" Z="0"/>
					<Vertex X="296.09" Y="128.92" Z="0"/>
					<Vertex X="292.08" Y="122.92" Z="0"/>
					<Vertex X="286.08" Y="118.91" Z="0"/>
					<Vertex X="279" Y="117.5" Z="0"/>
					<Vertex X="271.92" Y="118.91" Z="0"/>
					<Vertex X="265.92" Y="122.92" Z="0"/>
					<Vertex X="261.91" Y="128.92" Z="0"/>
					<Vertex X="260.5" Y="136" Z="0"/>
					<Vertex X="261.91" Y="143.08" Z="0"/>
					<Vertex X="265.92" Y="149.08" Z="0"/>
					<Vertex X="271.92" Y="153.09" Z="0"/>
					<Vertex X="279" Y="154.5" Z="0"/>
					<Vertex X="286.08" Y="153.09" Z="0"/>
					<Vertex X="292.08" Y="149.08" Z="0"/>
					<Vertex X="296.09" Y="143.08" Z="0"/>
					<Vertex X="297.5" Y="136" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="10" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="115.5" Area="1047.6" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="10">
				<Attributes/>
				<Vertices>
					<Vertex X="372.5" Y="136" Z="0"/>
					<Vertex X="371.09" Y="128.92" Z="0"/>
					<Vertex X="367.08" Y="122.92" Z="0"/>
					<Vertex X="361.08" Y="118.91" Z="0"/>
					<Vertex X="354" Y="117.5" Z="0"/>
					<Vertex X="346.92" Y="118.91" Z="0"/>
					<Vertex X="340.92" Y="122.92" Z="0"/>
					<Vertex X="336.91" Y="128.92" Z="0"/>
					<Vertex X="335.5" Y="136" Z="0"/>
					<Vertex X="336.91" Y="143.08" Z="0"/>
					<Vertex X="340.92" Y="149.08" Z="0"/>
					<Vertex X="346.92" Y="153.09" Z="0"/>
					<Vertex X="354" Y="154.5" Z="0"/>
					<Vertex X="361.08" Y="153.09" Z="0"/>
					<Vertex X="367.08" Y="149.08" Z="0"/>
					<Vertex X="371.09" Y="143.08" Z="0"/>
					<Vertex X="372.5" Y="136" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
</Annotations>
